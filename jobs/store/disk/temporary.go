package store

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// temporaryPrefix starts an ID that tells the job table that no janitor will
// ever see the store's files.
const temporaryPrefix = "temporary-"

// IsTemporary reports whether the store with that ID came from MkdirTemporary.
func IsTemporary(id string) bool { return strings.HasPrefix(id, temporaryPrefix) }

// MkdirTemporary makes the directory of a store that its caller will remove.
func MkdirTemporary() (string, error) {
	dir, err := os.MkdirTemp("", "pgexport-store-")
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(dir, markerKey), []byte(temporaryPrefix+rand.Text()+"\n"), 0o600); err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return dir, nil
}
