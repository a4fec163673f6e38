// Package stores opens the kind of store that a location names.
package stores

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"strings"

	"pgexport/jobs/store"
	"pgexport/jobs/store/disk"
	"pgexport/jobs/store/s3"
)

// Open returns the store at location: a directory, which it creates if need
// be, or s3://bucket/prefix. Files in a directory get fileMode.
func Open(ctx context.Context, location string, fileMode fs.FileMode) (store.Store, error) {
	location = strings.TrimSpace(location)
	s, err := open(ctx, location, fileMode)
	if err != nil {
		return nil, &store.Error{Op: "open store", Location: store.Redact(location), Err: err}
	}
	return s, nil
}

func open(ctx context.Context, location string, fileMode fs.FileMode) (store.Store, error) {
	scheme, rest, isURL := strings.Cut(location, ":")
	switch {
	case strings.HasPrefix(location, "~"):
		return nil, errors.New("only a shell expands ~; write the directory in full")
	case location != "" && (!isURL || strings.Contains(scheme, "/")):
		return disk.Open(ctx, location, fileMode)
	case strings.EqualFold(scheme, "s3") && strings.HasPrefix(rest, "//"):
		return s3.Open(ctx, location)
	case strings.EqualFold(scheme, "file") && strings.HasPrefix(rest, "///"):
		dir, err := url.PathUnescape(rest[2:])
		if err != nil {
			return nil, err
		}
		return disk.Open(ctx, dir, fileMode)
	default:
		return nil, errors.New("want a directory, such as ./exports, or s3://bucket/prefix")
	}
}
