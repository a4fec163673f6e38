package format

import (
	"encoding/binary"
	"errors"
	"io"
	"testing"

	"pgexport/jobs/format/copybin"
	"pgexport/jobs/format/table"
)

// FuzzEncoders gives each binary format one field of any bytes, as any type or an array of it.
// The row is written or called malformed, and never a panic.
func FuzzEncoders(f *testing.F) {
	numeric := []byte{0, 2, 0, 0, 0x40, 0, 0, 2, 0, 19, 0x23, 0x28}
	array := append([]byte{0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 12}, numeric...)
	for k := range table.Array {
		f.Add(uint8(k), false, make([]byte, table.FixedSizes[k]))
	}
	f.Add(uint8(table.Numeric), false, numeric)
	f.Add(uint8(table.Numeric), true, array)
	f.Add(uint8(table.Text), false, []byte("_x0041\xef\xbf"))

	f.Fuzz(func(t *testing.T, k uint8, isArray bool, field []byte) {
		const numeric38Scale2 = 38<<16 | 2 + 4
		column := table.Typed{Type: table.Type{Kind: table.Kind(k) % table.Array, Modifier: numeric38Scale2}}
		if element := column.Type; isArray {
			column.Type = table.Type{Kind: table.Array, Element: &element}
		}
		columns := []table.Typed{column}
		row := append(binary.BigEndian.AppendUint32([]byte{0, 1}, uint32(len(field))), field...)
		for _, kind := range Kinds[1:] { // CSV is not binary
			format, err := kind.fit(columns, Options{})
			if err != nil {
				t.Fatal(err)
			}
			encoder, err := format.NewEncoder(io.Discard, false)
			if err != nil {
				t.Fatal(err)
			}
			if err := encoder.WriteRow(row); err != nil && !errors.Is(err, copybin.ErrMalformed) {
				t.Error(err)
			}
			if err := encoder.Close(); err != nil && !errors.Is(err, copybin.ErrMalformed) {
				t.Error(err)
			}
		}
	})
}
