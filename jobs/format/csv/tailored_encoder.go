package csv

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"pgexport/jobs/format/table"
)

var errMalformed = errors.New("malformed COPY data")

// tailor writes a tailored file, from rows in COPY's text format.
type tailor struct {
	*tailored
	w        io.Writer
	err      error
	charset  *charset  // nil for UTF-8 and UTF-16
	special  [256]bool // the bytes that need quotes
	warnings table.Warnings

	records                   []byte // not yet written; still UTF-8 if the file is UTF-16
	unescaped, shown, recoded []byte // a value's stages
}

func (f *tailored) NewEncoder(w io.Writer, continued bool) (table.Encoder, error) {
	e := &tailor{tailored: f, w: w}
	if legacy := legacyEncodings[f.Encoding]; legacy != nil {
		e.charset = &charset{encoding: legacy}
	}
	for _, c := range []byte(f.Delimiter + "\"\r\n") {
		e.special[c] = true
	}
	if continued {
		return e, nil
	}
	if f.marked {
		e.records = append(e.records, byteOrderMark...)
	}
	if f.Header {
		for i := range f.columns {
			e.writeText(&f.columns[i], []byte(f.columns[i].Header), f.spreadsheet)
			e.endField(i)
		}
	}
	return e, nil
}

func (e *tailor) WriteRow(row []byte) error {
	rest := bytes.TrimSuffix(row, []byte("\n"))
	hasEscapes := bytes.IndexByte(rest, '\\') >= 0
	for i := range e.columns {
		field, after, more := bytes.Cut(rest, []byte("\t"))
		if rest = after; more != (i < len(e.columns)-1) {
			return errMalformed
		}
		switch c := &e.columns[i]; {
		case !hasEscapes:
			e.writeValue(c, field)
		case string(field) == `\N`:
			e.writeField(e.recode(c, []byte(e.Null), e.spreadsheet), false)
		default:
			e.writeValue(c, e.unescape(field))
		}
		e.endField(i)
	}
	if len(e.records) < table.BufferSize {
		return e.err
	}
	return e.flush()
}

// copyEscapes are what the letter after a backslash stands for.
var copyEscapes = [256]byte{'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v', '\\': '\\'}

func (e *tailor) unescape(field []byte) []byte {
	e.unescaped = e.unescaped[:0]
	for {
		i := bytes.IndexByte(field, '\\')
		if i < 0 || i == len(field)-1 {
			e.unescaped = append(e.unescaped, field...)
			return e.unescaped
		}
		e.unescaped, field = append(append(e.unescaped, field[:i]...), copyEscapes[field[i+1]]), field[i+2:]
	}
}

func (e *tailor) writeValue(c *table.Displayed, value []byte) {
	// What a column format puts in a cell may be an end user's, so unescaped_columns does not cover it.
	isNumber, escape := c.Kind.IsNumber(), needsEscape(c.Typed) || c.Format.Join != nil
	if c.Kind == table.JSONField && len(value) > 0 {
		isNumber, escape = value[0] == 'n', !c.Unescaped || value[0] == 'a'
		value = value[1:]
	}
	if c.Pattern != nil {
		var ok bool
		if e.shown, ok = c.Pattern.Append(e.shown[:0], value); ok {
			e.writeText(c, e.shown, false)
			return
		}
	}
	if !e.spreadsheet {
		e.writeText(c, value, false)
		return
	}

	switch c.Kind {
	case table.Bool:
		value = booleans[string(value)]
	case table.Timestamptz:
		from, to := offsetBounds(value)
		e.shown = append(append(e.shown[:0], value[:from]...), value[to:]...)
		value = e.shown
	}
	if mapped, ok := c.Mapped(value); ok {
		e.shown = append(e.shown[:0], mapped...)
		e.writeText(c, e.shown, true)
	} else if isNumber {
		e.writeText(c, e.number(c, value), false)
	} else {
		e.writeText(c, value, escape)
	}
}

var booleans = map[string][]byte{"t": []byte("true"), "f": []byte("false")}

func (e *tailor) number(c *table.Displayed, value []byte) []byte {
	if c.Format.Decimals != nil || c.Format.Percent {
		e.shown = c.Format.AppendNumber(e.shown[:0], value)
	} else {
		e.shown = append(e.shown[:0], value...)
	}
	if point := bytes.IndexByte(e.shown, '.'); point >= 0 {
		e.shown[point] = e.Decimal[0]
	}
	return e.shown
}

// writeText also quotes what a reader would take for NULL, or for the end of the data, as COPY does.
func (e *tailor) writeText(c *table.Displayed, text []byte, escape bool) {
	quoted := e.Quote == "all" || string(text) == e.Null || len(e.columns) == 1 && string(text) == `\.`
	e.writeField(e.recode(c, text, escape), quoted)
}

// recode returns text in the file's charset, and with escape also defends it against formulas.
func (e *tailor) recode(c *table.Displayed, text []byte, escape bool) []byte {
	escape = escape && e.readsAsFormula(text)
	if !escape && e.charset == nil {
		return text
	}
	if e.recoded = e.recoded[:0]; escape {
		e.recoded = append(e.recoded, '\'')
	}
	if e.charset == nil {
		e.recoded = append(e.recoded, text...)
		return e.recoded
	}
	var replaced bool
	if e.recoded, replaced = e.charset.append(e.recoded, text); replaced {
		e.warnings.Add(c.Name, table.Replaced)
	}
	return e.recoded
}

// readsAsFormula goes by the text as the file will have it. A sign that becomes ? is none, and
// U+FEFF at the start of a file without a byte order mark would be taken for one, and dropped.
func (e *tailor) readsAsFormula(text []byte) bool {
	if len(text) == 0 || 'A' <= text[0] && text[0] < 0xef { // nearly all text; 0xef starts the full-width signs
		return false
	}
	if !e.marked && e.holds('\ufeff') {
		text = bytes.TrimPrefix(text, []byte(byteOrderMark))
	}
	sign, _ := utf8.DecodeRune(bytes.TrimLeft(text, formulaPadding))
	return isFormula(text) && (e.holds(sign) || startsWithAny(text, formulaControls))
}

func (e *tailor) holds(r rune) bool { return e.charset == nil || e.charset.code(r).size > 0 }

// writeField goes by the encoded bytes: in Shift JIS, a character may end in the byte of |.
func (e *tailor) writeField(text []byte, quoted bool) {
	for i := 0; i < len(text) && !quoted; i++ {
		quoted = e.special[text[i]]
	}
	if !quoted {
		e.records = append(e.records, text...)
		return
	}
	e.records = append(e.records, '"')
	for i := bytes.IndexByte(text, '"'); i >= 0; i = bytes.IndexByte(text, '"') {
		e.records, text = append(append(e.records, text[:i+1]...), '"'), text[i+1:]
	}
	e.records = append(append(e.records, text...), '"')
}

func (e *tailor) endField(column int) {
	if column < len(e.columns)-1 {
		e.records = append(e.records, e.Delimiter[0])
	} else {
		e.records = append(e.records, e.lineEnding...)
	}
}

func (e *tailor) flush() error {
	out := e.records
	if e.Encoding == "utf-16le" {
		e.recoded = appendUTF16(e.recoded[:0], out)
		out = e.recoded
	}
	if e.err == nil && len(out) > 0 {
		_, e.err = e.w.Write(out)
	}
	e.records = e.records[:0]
	return e.err
}

func (e *tailor) Close() error             { return e.flush() }
func (e *tailor) Warnings() table.Warnings { return e.warnings }
