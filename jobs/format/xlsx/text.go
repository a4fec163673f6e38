package xlsx

import (
	"fmt"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/width"
)

const (
	maxCellLength = 32767 // in UTF-16 code units
	maxWidth      = 60
)

func fitCell(text []byte) (fitted []byte, whole bool) {
	fitted = cutUTF16(text, maxCellLength)
	return fitted, len(fitted) == len(text)
}

// cutUTF16 returns as many whole characters as fit in limit UTF-16 code units.
func cutUTF16(text []byte, limit int) []byte {
	if len(text) <= limit {
		return text
	}
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if limit -= utf16.RuneLen(r); limit < 0 {
			return text[:i]
		}
		i += size
	}
	return text
}

// displayWidth is about how many digits would be as wide as text, up to maxWidth.
func displayWidth(text []byte) int {
	n := 0
	for len(text) > 0 && n < maxWidth {
		r, size := utf8.DecodeRune(text)
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
		n++
		text = text[size:]
	}
	return n
}

// appendInlineString finishes a cell's opening tag, and then the cell.
// A table of shared strings would have to be held in memory.
func appendInlineString(b, text []byte) []byte {
	if len(text) > 0 && (text[0] <= ' ' || text[len(text)-1] <= ' ') {
		b = append(b, ` t="inlineStr"><is><t xml:space="preserve">`...)
	} else {
		b = append(b, ` t="inlineStr"><is><t>`...)
	}
	return append(appendEscaped(b, text), "</t></is></c>"...)
}

// suspect marks the bytes that may start something to escape.
var suspect = func() (table [256]bool) {
	for c := range byte(' ') {
		table[c] = true
	}
	for _, c := range []byte("<>&\"_\xef") {
		table[c] = true
	}
	return table
}()

// appendEscaped appends text as an ST_Xstring: XML, in which _xHHHH_ stands for a character that XML forbids.
func appendEscaped(b, text []byte) []byte {
	copied := 0
	for i, c := range text {
		if !suspect[c] {
			continue
		}
		if escaped, size := escape(text[i:]); size > 0 {
			b = append(append(b, text[copied:i]...), escaped...)
			copied = i + size
		}
	}
	return append(b, text[copied:]...)
}

// escape returns what stands for the first size bytes of text. size is 0 if they need no escape.
func escape(text []byte) (escaped string, size int) {
	switch text[0] {
	case '<':
		return "&lt;", 1
	case '>':
		return "&gt;", 1
	case '&':
		return "&amp;", 1
	case '"':
		return "&quot;", 1
	case '\r':
		return "&#13;", 1 // an XML parser would turn it into \n
	case '_':
		if readsAsEscape(text) {
			return "_x005F_", 1
		}
		return "", 0
	}
	return escapeForbidden(text)
}

func escapeForbidden(text []byte) (escaped string, size int) {
	if r, size := utf8.DecodeRune(text); r == 0xfffe || r == 0xffff || r < ' ' && r != '\t' && r != '\n' && r != '\r' {
		return fmt.Sprintf("_x%04X_", r), size
	}
	return "", 0
}

// readsAsEscape reports whether a reader would take the start of text for _xHHHH_. LibreOffice
// accepts fewer than four digits, and the last underscore may come from the next character's escape.
func readsAsEscape(text []byte) bool {
	if len(text) < 2 || text[1] != 'x' {
		return false
	}
	end := 2
	for end < min(len(text), 6) && isHexDigit(text[end]) {
		end++
	}
	if end == 2 || end == len(text) {
		return false
	}
	_, size := escapeForbidden(text[end:])
	return text[end] == '_' || size > 0
}

func isHexDigit(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F'
}
