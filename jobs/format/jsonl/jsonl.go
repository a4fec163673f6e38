// Package jsonl writes a JSON object on each line.
package jsonl

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgx/v5"

	"pgexport/jobs/format/copybin"
	"pgexport/jobs/format/table"
)

// format has the server build each object. A binary COPY then sends it with no escaping to undo.
type format struct {
	values table.Projection
	keys   string
}

// New fits the format to these columns.
func New(columns []table.Typed, _ table.Options) (table.Format, error) {
	keys := table.UniqueNames(columns)
	for i, key := range keys {
		keys[i] = pgx.Identifier{key}.Sanitize()
	}
	return &format{
		keys: strings.Join(keys, ", "),
		values: table.Project(columns, func(c table.Typed, ref string) string {
			switch c.Kind {
			case table.Money:
				return table.Cast(ref, "numeric")
			case table.OID:
				return table.Cast(ref, "int8")
			}
			return ref
		}),
	}, nil
}

func (f *format) Copy(rows string) string {
	objects := fmt.Sprintf("SELECT pg_catalog.row_to_json(r.*) FROM (%s\n) AS r (%s)", f.values.Over(rows), f.keys)
	return table.Copy(objects, "FORMAT binary")
}

func (*format) Binary() bool     { return true }
func (*format) Appendable() bool { return true }

func (*format) NewEncoder(w io.Writer, _ bool) (table.Encoder, error) {
	return &encoder{w: bufio.NewWriterSize(w, table.BufferSize)}, nil
}

type encoder struct{ w *bufio.Writer }

func (e *encoder) WriteRow(row []byte) error {
	var fields [1][]byte
	if err := copybin.SplitRow(row, fields[:]); err != nil {
		return err
	}
	object := fields[0]
	// A json value keeps the line breaks that it was written with. They can only stand between tokens.
	if bytes.IndexByte(object, '\n') >= 0 || bytes.IndexByte(object, '\r') >= 0 {
		object = bytes.ReplaceAll(bytes.ReplaceAll(object, []byte("\n"), []byte(" ")), []byte("\r"), []byte(" "))
	}
	_, _ = e.w.Write(object) // bufio keeps the error for the next call
	return e.w.WriteByte('\n')
}

func (e *encoder) Close() error           { return e.w.Flush() }
func (*encoder) Warnings() table.Warnings { return nil }
