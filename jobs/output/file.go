package export

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"time"

	"pgexport/jobs/compress"
	"pgexport/jobs/format"
	"pgexport/jobs/store"
)

// file is the way from COPY to the store: encoder, compressor, hash. Each stage calls the next, so
// a slow store slows COPY and nothing piles up between them. One goroutine uses it at a time.
type file struct {
	*attempt
	format format.Format
	asOf   time.Time

	encoder    format.Encoder
	compressor io.WriteCloser
	hash       hash.Hash
	out        store.Writer
}

// create starts the file from its first byte.
func (f *file) create(ctx context.Context, rows format.Format, asOf time.Time) (err error) {
	f.format, f.asOf, f.hash = rows, asOf, sha256.New()
	if f.out, err = f.store.Create(ctx, f.Key); err != nil {
		return err
	}
	if f.compressor, err = compress.NewWriter(f, f.Plan.Compression, f.EntryName); err != nil {
		return err
	}
	f.encoder, err = rows.NewEncoder(f.compressor, false)
	return err
}

func (f *file) writeRow(row []byte) error {
	if rows := f.progress.rows.Add(1); f.MaxRows > 0 && rows > f.MaxRows {
		return fmt.Errorf("%w, which is %d", ErrTooManyRows, f.MaxRows)
	}
	return f.encoder.WriteRow(row)
}

// Write takes the file's final bytes from the compressor.
func (f *file) Write(p []byte) (int, error) {
	n, err := f.out.Write(p)
	f.hash.Write(p[:n])
	f.progress.bytes.Add(int64(n))
	return n, err
}

func (f *file) commit() (Result, error) {
	encoder := f.encoder
	if err := f.closeStages(); err != nil {
		return Result{}, err
	}
	if err := f.out.Commit(); err != nil {
		return Result{}, err
	}
	return Result{
		Rows: f.progress.rows.Load(), Bytes: f.progress.bytes.Load(),
		SHA256: hex.EncodeToString(f.hash.Sum(nil)), AsOf: f.asOf, Warnings: encoder.Warnings(),
	}, nil
}

// abort leaves nothing of the file, however far it had come.
func (f *file) abort() {
	if f.out != nil {
		f.out.Abort()
		_ = f.closeStages() // they may have goroutines to end
	}
}

func (f *file) closeStages() (err error) {
	if f.encoder != nil {
		err = f.encoder.Close()
	}
	if f.compressor != nil {
		err = cmp.Or(err, f.compressor.Close())
	}
	f.encoder, f.compressor = nil, nil
	return err
}
