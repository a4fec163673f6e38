package copybin

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
)

func appendFields(b []byte, fields [][]byte) []byte {
	for _, field := range fields {
		if field == nil {
			b = append(b, 0xff, 0xff, 0xff, 0xff)
		} else {
			b = append(binary.BigEndian.AppendUint32(b, uint32(len(field))), field...)
		}
	}
	return b
}

func TestSplitRowRefusesAnyOtherLength(t *testing.T) {
	row := appendFields([]byte{0, 3}, [][]byte{[]byte("ab"), nil, {}})
	for size := range len(row) + 2 {
		err := SplitRow(append(row, 0)[:size], make([][]byte, 3))
		if (err == nil) != (size == len(row)) {
			t.Errorf("%d of %d bytes: %v", size, len(row), err)
		}
	}
	if SplitRow(row, make([][]byte, 2)) == nil {
		t.Error("three fields were taken for two")
	}
}

// What is accepted, as a row or an array, is exactly its parts put together again.
func FuzzRowsAndArrays(f *testing.F) {
	fields := [][]byte{[]byte("ab"), nil, {}}
	f.Add(appendFields([]byte{0, 3}, fields))
	f.Add(appendFields([]byte{0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 25, 0, 0, 0, 3, 0, 0, 0, 1}, fields))
	f.Add([]byte{0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 25, 0xff, 0xff, 0xff, 0xff, 0, 0, 0, 1})
	f.Fuzz(func(t *testing.T, b []byte) {
		fields := make([][]byte, 3)
		if SplitRow(b, fields) == nil && !bytes.Equal(b[2:], appendFields(nil, fields)) {
			t.Errorf("row %x gave %x", b, fields)
		}
		array, err := ParseArray(b)
		var elements [][]byte
		for _, element := range array.Elements {
			elements = append(elements, element)
		}
		if err == nil && !bytes.Equal(b[12+8*b[3]:], appendFields(nil, elements)) {
			t.Errorf("array %x gave %x", b, elements)
		}
	})
}

// The integer that Unscaled computes has the digits that Append prints.
func FuzzNumeric(f *testing.F) {
	for _, text := range []string{"0", "-19.90", "0.00001", "10000", "NaN", strings.Repeat("9", 38), "-1" + strings.Repeat("0", 38)} {
		var n pgtype.Numeric
		if err := n.Scan(text); err != nil {
			f.Fatal(err)
		}
		b, err := pgtype.NewMap().Encode(pgtype.NumericOID, pgtype.BinaryFormatCode, n, nil)
		if err != nil {
			f.Fatal(err)
		}
		if parsed, err := ParseNumeric(b); err != nil || string(parsed.Append(nil)) != text {
			f.Errorf("%s prints as %s (%v)", text, parsed.Append(nil), err)
		}
		f.Add(b, uint8(38), uint8(0))
		f.Add(b, uint8(4), uint8(2))
	}
	f.Fuzz(func(t *testing.T, b []byte, p, s uint8) {
		n, err := ParseNumeric(b)
		if err != nil {
			return
		}
		precision, scale := int(p%39), int(s%39)
		text := string(n.Append(nil))
		hi, lo, ok := n.Unscaled(precision, scale)

		whole, fraction, _ := strings.Cut(text, ".")
		want, fits := new(big.Int).SetString(whole+fraction+strings.Repeat("0", max(0, scale-len(fraction))), 10)
		fits = fits && len(fraction) <= scale && len(strings.TrimLeft(want.String(), "-0")) <= precision
		got := new(big.Int).Lsh(big.NewInt(int64(hi)), 64)
		got.Add(got, new(big.Int).SetUint64(lo))
		if ok != fits || ok && got.Cmp(want) != 0 {
			t.Errorf("%.80s as decimal(%d,%d): got %v, %t", text, precision, scale, got, ok)
		}
	})
}
