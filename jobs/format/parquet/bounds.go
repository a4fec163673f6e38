package parquet

import (
	"slices"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
)

// boundBytes is about how much of a string its column's statistics keep.
const boundBytes = 64

// withShortBounds shortens the minimum and maximum of a column of strings or bytes. parquet-go keeps
// both whole, for each row group, in memory until the end and then in the footer, which readers limit.
// Its SkipPageBounds is no way out: the page index would then say that every value is empty.
func withShortBounds(leaf parquet.Node) parquet.Node {
	return parquet.Leaf(shortBoundsType{leaf.Type()})
}

type (
	shortBoundsType   struct{ parquet.Type }
	shortBoundsBuffer struct{ parquet.ColumnBuffer }
	shortBoundsPage   struct{ parquet.Page }
)

func (t shortBoundsType) NewColumnBuffer(column, values int) parquet.ColumnBuffer {
	return shortBoundsBuffer{t.Type.NewColumnBuffer(column, values)}
}

func (b shortBoundsBuffer) Page() parquet.Page { return shortBoundsPage{b.ColumnBuffer.Page()} }

func (p shortBoundsPage) Bounds() (lower, upper parquet.Value, ok bool) {
	if lower, upper, ok = p.Page.Bounds(); !ok {
		return lower, upper, false
	}
	below, _ := shortBounds(lower.ByteArray())
	_, above := shortBounds(upper.ByteArray())
	return parquet.ByteArrayValue(below), parquet.ByteArrayValue(above), true
}

// shortBounds returns values on either side of b, which are valid UTF-8 if b is.
func shortBounds(b []byte) (below, above []byte) {
	for i := boundBytes; i < len(b); i++ {
		if r, _ := utf8.DecodeRune(b[i:]); r != utf8.RuneError && utf8.ValidRune(r+1) {
			return b[:i], utf8.AppendRune(slices.Clone(b[:i]), r+1)
		}
	}
	return b, b
}
