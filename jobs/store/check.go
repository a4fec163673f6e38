package store

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
)

// A Caveat is something to know of a store on which jobs work.
type Caveat struct {
	Detail string
	Fix    string // empty if nothing need be done
}

// An Inspector is a store that treats large files, or their removal, in ways
// that a small probe would not try.
type Inspector interface {
	// Inspect tries those ways, in files below dir that the caller removes.
	Inspect(ctx context.Context, dir string) ([]Caveat, error)
}

// Check writes, reads and removes probes. An error means that jobs would fail.
func Check(ctx context.Context, s Store) (caveats []Caveat, err error) {
	dir := ".pgexport-probe-" + rand.Text()
	err = writeAndRead(ctx, s, dir+"/small")
	if inspector, ok := s.(Inspector); ok && err == nil {
		caveats, err = inspector.Inspect(ctx, dir)
	}
	if err := s.Remove(ctx, dir); err != nil {
		caveats = append(caveats, Caveat{
			Detail: "files will not expire, and cannot be erased: " + err.Error(),
			Fix:    "Let the daemon delete files and, in a bucket, list objects and uploads.",
		})
	}
	return caveats, err
}

func writeAndRead(ctx context.Context, s Store, key string) error {
	if err := writeString(ctx, s, key, key); err != nil {
		return err
	}
	content, err := readString(ctx, s, key)
	if err == nil && content != key {
		err = Wrap("check", s.Location(key), errors.New("read back other bytes than were written"))
	}
	return err
}

func writeString(ctx context.Context, s Store, key, content string) error {
	w, err := s.Create(ctx, key)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := io.WriteString(w, content); err != nil {
		return err
	}
	return w.Commit()
}

func readString(ctx context.Context, s Store, key string) (string, error) {
	r, err := s.Open(ctx, key)
	if err != nil {
		return "", err
	}
	defer r.Close()
	content, err := io.ReadAll(r)
	return string(content), err
}
