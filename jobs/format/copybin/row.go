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

// AppendElements appends an array's elements to dst, in storage order and with nil for NULL.
// plain reports that they are all there is to it: the array has at most one dimension, which starts at 1.
func AppendElements(dst [][]byte, array []byte) (elements [][]byte, plain bool, err error) {
	const headerSize, dimensionSize = 12, 8
	if len(array) < headerSize {
		return nil, false, ErrMalformed
	}
	dimensions, rest := int(binary.BigEndian.Uint32(array)), array[headerSize:]
	if dimensions > maxDimensions || len(rest) < dimensions*dimensionSize {
		return nil, false, ErrMalformed
	}
	plain = dimensions == 0 || dimensions == 1 && binary.BigEndian.Uint32(rest[4:]) == 1
	count := min(dimensions, 1)
	for range dimensions {
		count *= int(binary.BigEndian.Uint32(rest))
		if rest = rest[dimensionSize:]; count > len(rest) {
			return nil, false, ErrMalformed
		}
	}
	for range count {
		element, after, ok := cutField(rest)
		if !ok {
			return nil, false, ErrMalformed
		}
		dst, rest = append(dst, element), after
	}
	if len(rest) > 0 {
		return nil, false, ErrMalformed
	}
	return dst, plain, nil
}
