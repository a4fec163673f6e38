// Package copybin decodes the rows and values of a binary COPY, without allocating.
package copybin

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed means that the bytes are not what PostgreSQL sends for the expected types.
var ErrMalformed = errors.New("malformed binary COPY data")

// SplitRow points each of fields into row, which must have exactly that many. NULL is nil.
func SplitRow(row []byte, fields [][]byte) error {
	if len(row) < 2 || int(binary.BigEndian.Uint16(row)) != len(fields) {
		return ErrMalformed
	}
	rest := row[2:]
	for i := range fields {
		var ok bool
		if fields[i], rest, ok = cutField(rest); !ok {
			return ErrMalformed
		}
	}
	if len(rest) > 0 {
		return ErrMalformed
	}
	return nil
}

// cutField reads a length and that many bytes.
func cutField(b []byte) (field, rest []byte, ok bool) {
	if len(b) < 4 {
		return nil, nil, false
	}
	size, b := int(int32(binary.BigEndian.Uint32(b))), b[4:]
	if size < 0 || size > len(b) {
		return nil, b, size == -1
	}
	return b[:size], b[size:], true
}

const maxDimensions = 6

// Array is an array. It refers to the bytes that it was parsed from.
type Array struct {
	Len      int  // of all its dimensions together
	Plain    bool // it has at most one dimension, which starts at 1
	elements []byte
}

// ParseArray decodes an array.
func ParseArray(b []byte) (Array, error) {
	const headerSize, dimensionSize = 12, 8
	if len(b) < headerSize {
		return Array{}, ErrMalformed
	}
	dimensions, rest := int(binary.BigEndian.Uint32(b)), b[headerSize:]
	if dimensions > maxDimensions || len(rest) < dimensions*dimensionSize {
		return Array{}, ErrMalformed
	}
	a := Array{Len: min(dimensions, 1), Plain: dimensions == 0 || dimensions == 1 && binary.BigEndian.Uint32(rest[4:]) == 1}
	for range dimensions {
		a.Len *= int(binary.BigEndian.Uint32(rest))
		if rest = rest[dimensionSize:]; a.Len > len(rest) {
			return Array{}, ErrMalformed
		}
	}
	a.elements = rest
	for range a.Len {
		var ok bool
		if _, rest, ok = cutField(rest); !ok {
			return Array{}, ErrMalformed
		}
	}
	if len(rest) > 0 {
		return Array{}, ErrMalformed
	}
	return a, nil
}

// Elements yields them in storage order, with nil for NULL.
func (a Array) Elements(yield func(int, []byte) bool) {
	var element []byte
	rest := a.elements
	for i := range a.Len {
		if element, rest, _ = cutField(rest); !yield(i, element) {
			return
		}
	}
}
