package read

import (
	"context"
	"math/big"
	"strconv"

	"pgexport/jobs/source"
)

const (
	// guessesPerLook is how many ranges are cut by arithmetic after each look at the index.
	guessesPerLook = 15
	// leastSample is how many rows a look must pass to tell how dense the keys are.
	leastSample = 1000
)

var integerBits = map[string]int{"smallint": 16, "integer": 32, "bigint": 64}

// strides cuts an integer key mostly by arithmetic, since finding a range's end in the index
// costs a tenth of reading it, and through a join much more. A wrong guess loses no row: it only
// makes a range larger or smaller than was meant.
type strides struct {
	*keyspace
	bits int

	distance, rows *big.Int // of the last look
	guesses        int
}

// quickest returns the cheapest way to cut the key, for a reader that can bear a range of any size.
func (s *keyspace) quickest() cutter {
	if bits := integerBits[s.query.Key[0].Type]; bits > 0 && len(s.query.Key) == 1 {
		return &strides{keyspace: s, bits: bits}
	}
	return s
}

func (s *strides) next(ctx context.Context, tx *source.Tx, after key, n int) (key, error) {
	if s.guesses > 0 {
		s.guesses--
		stride := new(big.Int).Mul(s.distance, big.NewInt(int64(n)))
		stride.Quo(stride, s.rows)
		guess := new(big.Int).Add(number(after), stride).String()
		if _, err := strconv.ParseInt(guess, 10, s.bits); err == nil && stride.Sign() != 0 {
			return key{guess}, nil
		}
	}
	upTo, err := s.keyspace.next(ctx, tx, after, n)
	if after != nil && upTo != nil && n >= leastSample {
		s.distance, s.rows, s.guesses = new(big.Int).Sub(number(upTo), number(after)), big.NewInt(int64(n)), guessesPerLook
	}
	return upTo, err
}

func number(k key) *big.Int {
	n, _ := new(big.Int).SetString(k[0], 10)
	return n
}
