package store

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"time"
)

// A Sign of life is a small file that a database's daemons keep rewriting. By it, a
// restored database that shares the store learns whether its original still runs.
type Sign struct {
	Database string        `json:"database"`
	At       string        `json:"at"` // only ever compared for equality, so no clocks need agree
	Every    time.Duration `json:"every_ns"`
}

func signKey(name string) string { return ".pgexport-alive-" + name }

// WriteSign moves the sign of that name. Any number of daemons may do so at once.
func WriteSign(ctx context.Context, s Store, name, database string, every time.Duration) error {
	key := signKey(name)
	content, err := json.Marshal(Sign{database, time.Now().UTC().Format(time.RFC3339Nano), every})
	if err != nil {
		return err
	}
	err = writeString(ctx, s, key, string(content))
	if errors.Is(err, fs.ErrExist) { // another daemon is writing it, or died as it did
		if err = s.Remove(ctx, key); err == nil {
			err = writeString(ctx, s, key, string(content))
		}
	}
	if errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		return nil // another has overtaken us, which moves the sign as well
	}
	return err
}

// ReadSign returns the zero Sign if there is none.
func ReadSign(ctx context.Context, s Store, name string) (sign Sign, err error) {
	content, err := readString(ctx, s, signKey(name))
	if errors.Is(err, fs.ErrNotExist) {
		return Sign{}, nil
	}
	if err == nil && json.Unmarshal([]byte(content), &sign) != nil {
		sign = Sign{At: content} // two writers met, and the next will mend it
	}
	return sign, err
}
