package parquet

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"unicode/utf8"

	meta "github.com/parquet-go/parquet-go/format"

	"pgexport/jobs/format/table"
)

// boundBytes is about how much of a string its column's statistics keep.
// They stay in memory until the end, and then go in the footer, which readers limit.
const boundBytes = 64

// bounds lie on either side of a chunk's values, so that a reader with a filter can skip it.
type bounds struct {
	lower, upper []byte // PLAIN, without a string's length; nil until there is a value
	unknown      bool
}

// widen takes in a page's values.
func (b *bounds) widen(c *column, p *page) {
	if p.held == 0 || b.unknown {
		return
	}
	switch c.physical {
	case meta.Boolean:
		b.widenFixed(p.values, 1, bytes.Compare)
	case meta.Int32:
		b.widenFixed(p.values, 4, func(x, y []byte) int { return cmp.Compare(int32(little.Uint32(x)), int32(little.Uint32(y))) })
	case meta.Int64:
		b.widenFixed(p.values, 8, func(x, y []byte) int { return cmp.Compare(int64(little.Uint64(x)), int64(little.Uint64(y))) })
	case meta.Float:
		b.widenFloats(p.values, 4, func(x []byte) float64 { return float64(math.Float32frombits(little.Uint32(x))) })
	case meta.Double:
		b.widenFloats(p.values, 8, func(x []byte) float64 { return math.Float64frombits(little.Uint64(x)) })
	case meta.FixedLenByteArray:
		b.widenFixed(p.values, 16, func(x, y []byte) int {
			if c.kind == table.Numeric && x[0] != y[0] {
				return cmp.Compare(int8(x[0]), int8(y[0]))
			}
			return bytes.Compare(x, y)
		})
	default:
		b.widenStrings(p)
	}
	b.lower, b.upper = bytes.Clone(b.lower), bytes.Clone(b.upper)
}

func (b *bounds) include(value []byte, compare func(x, y []byte) int) {
	switch {
	case b.lower == nil:
		b.lower, b.upper = value, value
	case compare(value, b.upper) > 0:
		b.upper = value
	case compare(value, b.lower) < 0:
		b.lower = value
	}
}

func (b *bounds) widenFixed(values []byte, size int, compare func(x, y []byte) int) {
	for value := range slices.Chunk(values, size) {
		b.include(value, compare)
	}
}

// widenFloats gives up at a NaN, since readers disagree on where it sorts.
func (b *bounds) widenFloats(values []byte, size int, read func([]byte) float64) {
	b.widenFixed(values, size, func(x, y []byte) int { return cmp.Compare(read(x), read(y)) })
	b.unknown = math.IsNaN(read(b.lower)) // to cmp.Compare, it is the least

	// Bounds must take in both zeros.
	if read(b.lower) == 0 {
		b.lower = append(make([]byte, size-1), 0x80)
	}
	if read(b.upper) == 0 {
		b.upper = make([]byte, size)
	}
}

func (b *bounds) widenStrings(p *page) {
	for rest := p.values; len(rest) > 0; {
		if len(rest) == 4 && p.borrowed != nil {
			b.include(p.borrowed, bytes.Compare)
			break
		}
		end := 4 + little.Uint32(rest)
		b.include(rest[4:end], bytes.Compare)
		rest = rest[end:]
	}
	b.lower, _ = shortBounds(b.lower)
	_, b.upper = shortBounds(b.upper)
	if max(len(b.lower), len(b.upper)) > 4*boundBytes {
		*b = bounds{unknown: true}
	}
}

// shortBounds returns values on either side of b, which are valid UTF-8 if b is.
func shortBounds(b []byte) (below, above []byte) {
	for i := boundBytes; i < min(len(b), 4*boundBytes); i++ {
		if r, _ := utf8.DecodeRune(b[i:]); r != utf8.RuneError && utf8.ValidRune(r+1) {
			return b[:i], utf8.AppendRune(slices.Clone(b[:i]), r+1)
		}
	}
	return b, b
}
