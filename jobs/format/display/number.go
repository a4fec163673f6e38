package display

import (
	"bytes"
	"math"
	"math/big"
	"slices"
	"strconv"
)

// number is a finite number, and refers to the text that it was parsed from.
type number struct {
	negative        bool
	whole, fraction []byte // its digits, as written
	point           int    // how many of them come before the point; an exponent may put it outside them
}

// parseNumber reads -19.90 or 1.5e-07, and reports false for anything else, such as NaN.
func parseNumber(text []byte) (n number, ok bool) {
	if n.negative = len(text) > 0 && text[0] == '-'; n.negative {
		text = text[1:]
	}
	n.whole, text = cutDigits(text)
	if len(text) > 0 && text[0] == '.' {
		n.fraction, text = cutDigits(text[1:])
	}
	n.point = len(n.whole)
	if len(text) > 0 {
		exponent, err := strconv.ParseInt(string(text[1:]), 10, 10) // ten bits hold a float's
		if err != nil || text[0] != 'e' && text[0] != 'E' {
			return n, false
		}
		n.point += int(exponent)
	}
	return n, len(n.whole) > 0
}

func cutDigits(text []byte) (digits, rest []byte) {
	i := 0
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	return text[:i], text[i:]
}

func (n *number) length() int { return len(n.whole) + len(n.fraction) }

// digit counts from the first that is written. Zeros lie on both sides.
func (n *number) digit(i int) byte {
	switch {
	case i < 0 || i >= n.length():
		return '0'
	case i < len(n.whole):
		return n.whole[i]
	}
	return n.fraction[i-len(n.whole)]
}

// decimals is how many it needs.
func (n *number) decimals() int {
	for end := n.length(); end > max(n.point, 0); end-- {
		if n.digit(end-1) != '0' {
			return end - n.point
		}
	}
	return 0
}

// Decimals returns how many decimals a number needs: 1 for 19.90.
func Decimals(text []byte) int {
	n, _ := parseNumber(text)
	return n.decimals()
}

// AppendNumber appends a number with f's decimals and percent. A half rounds away from zero, as in
// a spreadsheet. Without decimals, it has those that it needs. NaN and the infinities stay as they are.
func (f *Format) AppendNumber(dst, text []byte) []byte {
	n, ok := parseNumber(text)
	if !ok {
		return append(dst, text...)
	}
	if f.Percent {
		n.point += 2
	}
	decimals := n.decimals()
	if f.Decimals != nil {
		decimals = *f.Decimals
	}

	var scratch [40]byte
	digits := append(scratch[:0], '0') // for a carry
	for i := min(n.point, 0); i < n.point+decimals; i++ {
		digits = append(digits, n.digit(i))
	}
	if n.digit(n.point+decimals) >= '5' {
		i := len(digits) - 1
		for ; digits[i] == '9'; i-- {
			digits[i] = '0'
		}
		digits[i]++
	}
	point, zeros := len(digits)-decimals, len(digits)-len(bytes.TrimLeft(digits, "0"))
	if n.negative && zeros < len(digits) {
		dst = append(dst, '-')
	}
	dst = append(dst, digits[min(zeros, point-1):point]...)
	if decimals > 0 {
		dst = append(append(dst, '.'), digits[point:]...)
	}
	if f.Percent {
		dst = append(dst, '%')
	}
	return dst
}

// Sum adds numbers exactly. It keeps a count for each decimal place, and carries only at the end.
type Sum struct {
	whole, fraction []int64 // both run away from the point
	infinite        float64 // the sum of NaN and the infinities
}

// Add takes a number as PostgreSQL or strconv prints it.
func (s *Sum) Add(text []byte) {
	n, finite := parseNumber(text)
	if !finite {
		f, _ := strconv.ParseFloat(string(text), 64)
		s.infinite += f
		return
	}
	for len(s.whole) < n.point {
		s.whole = append(s.whole, 0)
	}
	for len(s.fraction) < n.length()-n.point {
		s.fraction = append(s.fraction, 0)
	}
	for i := range n.length() {
		digit := int64(n.digit(i) - '0')
		if n.negative {
			digit = -digit
		}
		if i < n.point {
			s.whole[n.point-1-i] += digit
		} else {
			s.fraction[i-n.point] += digit
		}
	}
}

// Finite is false once NaN or an infinity has been added.
func (s *Sum) Finite() bool { return s.infinite == 0 }

// String is what sum() would print for numerics.
func (s *Sum) String() string {
	switch {
	case math.IsNaN(s.infinite):
		return "NaN"
	case s.infinite > 0:
		return "Infinity"
	case s.infinite < 0:
		return "-Infinity"
	}
	places := slices.Clone(s.whole)
	slices.Reverse(places)
	sum, ten := new(big.Int), big.NewInt(10)
	for _, count := range append(places, s.fraction...) {
		sum.Add(sum.Mul(sum, ten), big.NewInt(count))
	}
	unit := new(big.Int).Exp(ten, big.NewInt(int64(len(s.fraction))), nil)
	return new(big.Rat).SetFrac(sum, unit).FloatString(len(s.fraction))
}
