package csv

import (
	"encoding/binary"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/unicode/norm"
)

// legacyEncodings keep ASCII as it is, and have no byte order mark.
var legacyEncodings = map[string]encoding.Encoding{
	"us-ascii":     usASCII,
	"iso-8859-1":   charmap.ISO8859_1,
	"iso-8859-15":  charmap.ISO8859_15,
	"windows-1250": charmap.Windows1250,
	"windows-1251": charmap.Windows1251,
	"windows-1252": charmap.Windows1252,
	"shift_jis":    japanese.ShiftJIS,
	"gb18030":      simplifiedchinese.GB18030,
}

// usASCII is the lower half of Latin-1.
var usASCII encoding.Encoding = struct{ encoding.Encoding }{charmap.ISO8859_1}

// charset writes text in a legacy encoding. It remembers each character, since asking the
// library costs many times as much.
type charset struct {
	encoding  encoding.Encoding
	keepWidth bool // each stand-in is one character, or the fields after it would move
	known     [256]*[256]character
	fitted    []byte
}

// character is what an encoding makes of a rune.
type character struct {
	code     string // its bytes; empty if the encoding lacks it
	standIn  string // itself or the nearest that the encoding has, in UTF-8, with quotes doubled
	exact    bool   // the stand-in means the same
	combines bool   // with the rune before it, perhaps
	known    bool
}

func (c *charset) character(r rune) *character {
	if r > 0xffff {
		return new(c.look(r))
	}
	if c.known[r>>8] == nil {
		c.known[r>>8] = new([256]character)
	}
	found := &c.known[r>>8][byte(r)]
	if !found.known {
		*found = c.look(r)
	}
	return found
}

// look accepts only bytes that read back as r, so that no character can turn into a formula's sign.
func (c *charset) look(r rune) character {
	text := string(r)
	code, err := c.encoding.NewEncoder().String(text)
	if back, _ := c.encoding.NewDecoder().String(code); err == nil && back == text && (c.encoding != usASCII || r < utf8.RuneSelf) {
		if c.encoding == japanese.ShiftJIS {
			code = preferIBM(r, code)
		}
		return character{code: code, standIn: doubled(text), exact: true, known: true}
	}
	lacking := character{standIn: "?", combines: !norm.NFC.PropertiesString(text).BoundaryBefore(), known: true}
	if near, exact, found := nearest(r, c.encoding); found {
		lacking.standIn, lacking.exact = "", exact
		for _, r := range near {
			part := c.character(r)
			lacking.standIn, lacking.exact = lacking.standIn+part.standIn, lacking.exact && part.exact
		}
	}
	if c.keepWidth {
		return narrowed(lacking, r)
	}
	return lacking
}

// narrowed keeps the s of ß, but does not make E of the euro sign.
func narrowed(lacking character, r rune) character {
	lacking.combines = false
	if standIn := []rune(string(undoubled([]byte(lacking.standIn)))); len(standIn) != 1 {
		if lacking.standIn, lacking.exact = "?", false; len(standIn) > 1 && unicode.IsLetter(r) {
			lacking.standIn = doubled(string(standIn[0]))
		}
	}
	return lacking
}

// fit returns text with a stand-in for each character that the encoding lacks, and reports whether
// that lost anything. The result is still UTF-8, so it is judged as a reader of the file will see it.
func (c *charset) fit(text []byte) (fitted []byte, replaced bool) {
	fitted, copied := c.fitted[:0], 0
	var size int
	for i := 0; i < len(text); i += size {
		if size = asciiPrefix(text[i:]); size > 0 {
			continue
		}
		var r rune
		r, size = utf8.DecodeRune(text[i:])
		found := c.character(r)
		if found.code != "" {
			continue
		}
		fitted = append(slices.Grow(fitted, len(text)-copied), text[copied:i]...)
		if found.combines && len(fitted) > 0 {
			base, baseSize := utf8.DecodeLastRune(fitted)
			if composed := []rune(norm.NFC.String(string([]rune{base, r}))); len(composed) == 1 {
				fitted, found = fitted[:len(fitted)-baseSize], c.character(composed[0])
			}
		}
		fitted, copied, replaced = append(fitted, found.standIn...), i+size, replaced || !found.exact
	}
	if copied == 0 {
		return text, false
	}
	c.fitted = append(fitted, text[copied:]...)
	return c.fitted, replaced
}

// hasByte reports whether fitted text will have that byte, perhaps as part of a longer character.
func (c *charset) hasByte(text []byte, b byte) bool {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if strings.IndexByte(c.character(r).code, b) >= 0 {
			return true
		}
		text = text[size:]
	}
	return false
}

// append encodes fitted text.
func (c *charset) append(dst, text []byte) []byte {
	for {
		ascii := asciiPrefix(text)
		if dst = append(dst, text[:ascii]...); ascii == len(text) {
			return dst
		}
		r, size := utf8.DecodeRune(text[ascii:])
		dst, text = append(dst, c.character(r).code...), text[ascii+size:]
	}
}

// asciiPrefix counts the bytes before the first that is not ASCII, eight at a time where it can.
func asciiPrefix(text []byte) (n int) {
	for n+8 <= len(text) && binary.LittleEndian.Uint64(text[n:])&0x8080808080808080 == 0 {
		n += 8
	}
	for n < len(text) && text[n] < utf8.RuneSelf {
		n++
	}
	return n
}

func appendUTF16(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if text = text[size:]; utf16.RuneLen(r) == 2 {
			high, low := utf16.EncodeRune(r)
			dst, r = binary.LittleEndian.AppendUint16(dst, uint16(high)), low
		}
		dst = binary.LittleEndian.AppendUint16(dst, uint16(r))
	}
	return dst
}
