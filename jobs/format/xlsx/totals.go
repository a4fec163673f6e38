package xlsx

import (
	"math"
	"strconv"

	"pgexport/jobs/format/copybin"
	"pgexport/jobs/format/display"
	"pgexport/jobs/format/table"
)

// total is the sum of a column. Its cell is a number: a formula has no value until a spreadsheet program has opened the file.
type total struct {
	column int
	look   *look
	sum    display.Sum
}

// addToTotals takes the current row, whose fields writeCell has found well formed.
func (e *encoder) addToTotals() {
	for i := range e.totals {
		t := &e.totals[i]
		if digits := e.digitsOf(e.columns[t.column].Kind, e.fields[t.column]); digits != nil {
			t.sum.Add(digits)
		}
	}
}

// digitsOf prints a number, and returns nil for any other value.
func (e *encoder) digitsOf(kind table.Kind, value []byte) []byte {
	switch {
	case value == nil:
		return nil
	case kind.IsInteger():
		e.digits = strconv.AppendInt(e.digits[:0], integer(kind, value), 10)
	case kind == table.Float4 || kind == table.Float8:
		e.digits = strconv.AppendFloat(e.digits[:0], float(value), 'g', -1, 8*len(value))
	case kind == table.JSONField && (value[1] == '-' || value[1]-'0' <= 9):
		return value[1:]
	case kind.IsNumber():
		n, _ := copybin.ParseNumeric(value)
		e.digits = n.Append(e.digits[:0])
	default:
		return nil
	}
	return e.digits
}

func (e *encoder) writeTotals() error {
	if err := e.book.StartTotals(); err != nil {
		return err
	}
	for _, t := range e.totals {
		for e.book.column < t.column {
			e.book.Blank()
		}
		e.book.columns[t.column].look = t.look
		c, sum := &e.columns[t.column], t.sum.String()
		switch nearest, _ := strconv.ParseFloat(sum, 64); {
		case t.sum.Finite() && e.book.Decimal([]byte(sum)):
		case (c.Kind == table.Float4 || c.Kind == table.Float8) && !math.IsInf(nearest, 0):
			e.writeFloat(c, nearest, 64)
		default:
			e.writeAsText(c, sum)
		}
	}
	return e.book.EndRow()
}
