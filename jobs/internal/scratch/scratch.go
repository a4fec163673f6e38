// Package scratch keeps in temporary files what would make memory grow with a job.
package scratch

import (
	"bufio"
	"errors"
	"io"
	"os"
	"syscall"

	"pgexport/jobs/store"
)

const bufferSize = 64 << 10

// Room is how much a job may keep there only to be quicker: a tenth of what is free, and nothing if that is memory.
func Room() int64 {
	const tmpfs = 0x01021994
	var disk syscall.Statfs_t
	if syscall.Statfs(os.TempDir(), &disk) != nil || disk.Type == tmpfs {
		return 0
	}
	return int64(disk.Bavail) * int64(disk.Bsize) / 10 //nolint:unconvert // the types differ by system
}

// A File is written to its end, and then read. A failed write fails all that follows.
type File struct {
	file   *os.File
	buffer *bufio.Writer
	size   int64
}

// New returns a file that has no name, so nothing is left of it however the process ends.
func New() (*File, error) {
	file, err := os.CreateTemp("", "pgexport-scratch")
	if err != nil {
		return nil, failed(err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, failed(errors.Join(err, file.Close()))
	}
	return &File{file: file, buffer: bufio.NewWriterSize(file, bufferSize)}, nil
}

func failed(err error) error {
	if err == nil { // each write comes here, and TempDir takes a lock
		return nil
	}
	return store.Wrap("keep a temporary file in", os.TempDir(), err)
}

func (f *File) Write(p []byte) (int, error) {
	n, err := f.buffer.Write(p)
	f.size += int64(n)
	return n, failed(err)
}

func (f *File) Flush() error { return failed(f.buffer.Flush()) }

func (f *File) Size() int64 { return f.size }

func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.Flush(); err != nil {
		return 0, err
	}
	n, err := f.file.ReadAt(p, offset)
	return n, failed(err)
}

// Reader reads the file from its start.
func (f *File) Reader() *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(f, 0, f.size), bufferSize)
}

func (f *File) WriteTo(w io.Writer) (int64, error) { return f.Reader().WriteTo(w) }

func (f *File) Close() error { return f.file.Close() }
