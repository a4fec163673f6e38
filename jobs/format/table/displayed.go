package table

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"pgexport/jobs/format/display"
)

// Displayed is a column of a file that obeys column_formats and date_format.
type Displayed struct {
	Typed
	Pattern display.Pattern // of a date or timestamp; nil for the ISO style
}

// Display gives dates their patterns. It checks each format against its column's type,
// which INSERT cannot do for a query.
func Display(columns []Typed, dateFormat string) ([]Displayed, error) {
	displayed := make([]Displayed, len(columns))
	for i, c := range columns {
		if key := c.unsuitedKey(); key != "" {
			return nil, &LimitError{fmt.Sprintf("column_formats: %s does not suit the type of column %q", key, c.Name)}
		}
		pattern, err := display.ParsePattern(cmp.Or(c.Format.DateFormat, dateFormat))
		switch {
		case err != nil:
			return nil, err
		case !c.Kind.isDated():
			pattern = nil
		case c.Kind == Date:
			pattern = pattern.WithoutTime()
		case c.Format.DateFormat == "":
			pattern = pattern.WithTime()
		}
		displayed[i] = Displayed{c, pattern}
	}
	return displayed, nil
}

func (k Kind) IsInteger() bool { return Int2 <= k && k <= OID }
func (k Kind) IsNumber() bool  { return Int2 <= k && k <= Money }
func (k Kind) isDated() bool   { return k == Date || k == Timestamp || k == Timestamptz }

// unsuitedKey follows pgexport.column_format_problem. A field inside JSON may hold anything but a date.
func (c Typed) unsuitedKey() string {
	f := c.Format
	switch {
	case f.DateFormat != "" && !c.Kind.isDated():
		return "date_format"
	case c.Kind == JSONField:
		return ""
	case (f.ShapesNumbers() || f.Total) && !c.Kind.IsNumber():
		return "a number format"
	case f.Values != nil && c.Kind > Bool && !c.Kind.IsInteger():
		return "values"
	case f.Join != nil && c.Kind != Array:
		return "join"
	}
	return ""
}

// Mapped returns the text that the column's values give for a value's own.
func (c *Displayed) Mapped(text []byte) (mapped string, ok bool) {
	if c.Base == pgtype.BPCharOID {
		text = bytes.TrimRight(text, " ")
	}
	mapped, ok = c.Format.Values[string(text)]
	return mapped, ok
}

// Joined is an array's elements as one text, without its nulls. A field inside JSON stays jsonb.
func (c *Displayed) Joined(ref string) string {
	join := func(array string) string {
		return fmt.Sprintf("pg_catalog.array_to_string(%s, '%s')", array, strings.ReplaceAll(*c.Format.Join, "'", "''"))
	}
	switch {
	case c.Kind == JSONField:
		return fmt.Sprintf("CASE WHEN pg_catalog.jsonb_typeof(%[1]s) OPERATOR(pg_catalog.=) 'array' THEN pg_catalog.to_jsonb(%s) ELSE %[1]s END",
			ref, join("ARRAY(SELECT pg_catalog.jsonb_array_elements_text("+ref+"))"))
	case c.Element.Kind == Bool: // true, and not t
		return join(Cast(ref, "text[]"))
	case c.Element.Kind == Money:
		return join(Cast(ref, "numeric[]"))
	case c.Element.Kind == Timestamptz: // in the job's zone, like any other
		return join(Cast(ref, "timestamp[]"))
	}
	return join(ref)
}
