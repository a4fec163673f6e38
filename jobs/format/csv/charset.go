package csv

import (
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/simplifiedchinese"
)

// legacyEncodings keep ASCII as it is, and have no byte order mark.
var legacyEncodings = map[string]encoding.Encoding{
	"windows-1250": charmap.Windows1250,
	"windows-1251": charmap.Windows1251,
	"windows-1252": charmap.Windows1252,
	"shift_jis":    japanese.ShiftJIS,
	"gb18030":      simplifiedchinese.GB18030,
}

// charset writes text in a legacy encoding. It remembers each character's bytes, since asking the
// library costs many times as much.
type charset struct {
	encoding encoding.Encoding
	known    [1 << 16]code
}

// code is a character's bytes. Its size is 0 until it is known, and -1 if the encoding lacks it.
type code struct {
	bytes [4]byte
	size  int8
}

func (c *charset) code(r rune) code {
	if int(r) >= len(c.known) {
		return c.look(r)
	}
	if c.known[r].size == 0 {
		c.known[r] = c.look(r)
	}
	return c.known[r]
}

// look accepts only bytes that read back as r, so that no character can turn into a formula's sign.
func (c *charset) look(r rune) (found code) {
	encoded, err := c.encoding.NewEncoder().String(string(r))
	if back, _ := c.encoding.NewDecoder().String(encoded); err != nil || back != string(r) {
		return code{size: -1}
	}
	found.size = int8(copy(found.bytes[:], encoded))
	return found
}

// append writes ? for each character that the encoding lacks, and reports whether there was one.
func (c *charset) append(dst, text []byte) (_ []byte, replaced bool) {
	for {
		ascii := 0
		for ascii < len(text) && text[ascii] < utf8.RuneSelf {
			ascii++
		}
		if dst = append(dst, text[:ascii]...); ascii == len(text) {
			return dst, replaced
		}
		r, size := utf8.DecodeRune(text[ascii:])
		if code := c.code(r); code.size > 0 {
			dst = append(dst, code.bytes[:code.size]...)
		} else {
			dst, replaced = append(dst, '?'), true
		}
		text = text[ascii+size:]
	}
}

func appendUTF16(dst, text []byte) []byte {
	for _, r := range string(text) {
		if utf16.RuneLen(r) == 2 {
			high, low := utf16.EncodeRune(r)
			dst, r = binary.LittleEndian.AppendUint16(dst, uint16(high)), low
		}
		dst = binary.LittleEndian.AppendUint16(dst, uint16(r))
	}
	return dst
}
