package xlsx

import (
	"encoding/json"
	"io"
	"math"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"pgexport/jobs/format/copybin"
	"pgexport/jobs/format/table"
)

type format struct {
	table.Whole
	columns   []table.Typed
	sheetName string
}

// New fits the format to these columns.
func New(columns []table.Typed, o table.Options) (table.Format, error) {
	values := table.Project(columns, func(c table.Typed, ref string) string {
		switch {
		case c.Kind == table.Money:
			return table.Cast(ref, "numeric")
		case c.Kind == table.Timestamptz && o.TimeZone != "UTC": // it is sent in UTC
			return table.Cast(ref, "timestamp")
		case c.Kind == table.Other, c.Kind == table.Bytea, c.Kind == table.Array:
			return table.Printed(ref)
		}
		return ref
	})
	return &format{table.Whole{Values: values}, columns, o.SheetName}, nil
}

func (f *format) NewEncoder(w io.Writer, _ bool) (table.Encoder, error) {
	e := &encoder{
		columns: f.columns,
		book:    NewWriter(w, f.sheetName),
		fields:  make([][]byte, len(f.columns)),
	}
	for _, c := range f.columns {
		if !e.book.Heading(c.Header) {
			e.warnings.Add(c.Name, table.Truncated)
		}
	}
	return e, nil
}

type encoder struct {
	columns  []table.Typed
	book     *Writer
	fields   [][]byte
	digits   []byte
	warnings table.Warnings
}

func (e *encoder) WriteRow(row []byte) error {
	if err := copybin.SplitRow(row, e.fields); err != nil {
		return err
	}
	if err := e.book.StartRow(); err != nil {
		return err
	}
	for i, value := range e.fields {
		if value == nil {
			e.book.Blank()
		} else if err := e.writeCell(&e.columns[i], value); err != nil {
			return err
		}
	}
	return e.book.EndRow()
}

func (e *encoder) writeCell(c *table.Typed, value []byte) error {
	if !c.Kind.WellFormed(value) {
		return copybin.ErrMalformed
	}
	switch c.Kind {
	case table.Bool:
		e.book.Bool(value[0] != 0)
	case table.Int2:
		e.writeInteger(c, int64(table.Int16(value)))
	case table.Int4:
		e.writeInteger(c, int64(table.Int32(value)))
	case table.OID:
		e.writeInteger(c, int64(uint32(table.Int32(value))))
	case table.Int8:
		e.writeInteger(c, table.Int64(value))
	case table.Float4:
		e.writeFloat(c, float64(math.Float32frombits(uint32(table.Int32(value)))), 32)
	case table.Float8:
		e.writeFloat(c, math.Float64frombits(uint64(table.Int64(value))), 64)
	case table.Numeric, table.Money:
		n, err := copybin.ParseNumeric(value)
		if err != nil {
			return err
		}
		e.digits = n.Append(e.digits[:0])
		if !n.Finite() || !e.book.Decimal(e.digits) {
			e.writeAsText(c, string(e.digits))
		}
	case table.Date:
		date := copybin.Date(table.Int32(value))
		if days, ok := date.UnixDays(); !ok || !e.book.Date(int64(days)) {
			e.writeAsText(c, date.String())
		}
	case table.Timestamp, table.Timestamptz:
		timestamp := copybin.Timestamp(table.Int64(value))
		if micros, ok := timestamp.UnixMicros(); !ok || !e.book.DateTime(micros) {
			e.writeAsText(c, timestamp.String())
		}
	case table.Time:
		if !e.book.Time(table.Int64(value)) {
			e.writeAsText(c, "24:00:00")
		}
	case table.UUID:
		e.writeText(c, []byte(pgtype.UUID{Bytes: [16]byte(value), Valid: true}.String()))
	case table.JSONField:
		return e.writeJSON(c, value[1:])
	case table.JSONB:
		e.writeText(c, value[1:])
	default:
		e.writeText(c, value)
	}
	return nil
}

// writeJSON gives a scalar the cell of its own type.
func (e *encoder) writeJSON(c *table.Typed, value []byte) error {
	if len(value) == 0 {
		return copybin.ErrMalformed
	}
	switch value[0] {
	case 'n':
		e.book.Blank()
	case 't', 'f':
		e.book.Bool(value[0] == 't')
	case '{', '[':
		e.writeText(c, value)
	case '"':
		var text string
		if json.Unmarshal(value, &text) != nil {
			return copybin.ErrMalformed
		}
		e.writeText(c, []byte(text))
	default: // jsonb prints a number as numeric does
		if !e.book.Decimal(value) {
			e.writeAsText(c, string(value))
		}
	}
	return nil
}

func (e *encoder) writeInteger(c *table.Typed, n int64) {
	if !e.book.Integer(n) {
		e.writeAsText(c, strconv.FormatInt(n, 10))
	}
}

func (e *encoder) writeFloat(c *table.Typed, f float64, bitSize int) {
	switch {
	case e.book.Float(f, bitSize):
	case math.IsInf(f, 1):
		e.writeAsText(c, "Infinity")
	case math.IsInf(f, -1):
		e.writeAsText(c, "-Infinity")
	default:
		e.writeAsText(c, strconv.FormatFloat(f, 'g', -1, bitSize))
	}
}

func (e *encoder) writeAsText(c *table.Typed, text string) {
	e.warnings.Add(c.Name, table.AsText)
	e.writeText(c, []byte(text))
}

func (e *encoder) writeText(c *table.Typed, text []byte) {
	if !e.book.Text(text) {
		e.warnings.Add(c.Name, table.Truncated)
	}
}

func (e *encoder) Close() error             { return e.book.Close() }
func (e *encoder) Warnings() table.Warnings { return e.warnings }
