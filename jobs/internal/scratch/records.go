package scratch

import (
	"bufio"
	"encoding/binary"
	"io"
	"slices"
)

// WriteNumber writes what binary.ReadUvarint reads.
func (f *File) WriteNumber(n uint64) error {
	_, err := f.Write(binary.AppendUvarint(f.buffer.AvailableBuffer(), n))
	return err
}

// WriteRecord writes p after its length.
func (f *File) WriteRecord(p []byte) error {
	_ = f.WriteNumber(uint64(len(p))) // a failed write fails the next
	_, err := f.Write(p)
	return err
}

// ReadRecord reads the next record into buffer's room. After the last it returns io.EOF.
func ReadRecord(r *bufio.Reader, buffer []byte) ([]byte, error) {
	size, err := binary.ReadUvarint(r)
	if err == nil {
		buffer = slices.Grow(buffer[:0], int(size))[:size]
		_, err = io.ReadFull(r, buffer)
	}
	return buffer, err
}
