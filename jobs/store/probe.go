package store

import "context"

// Probe finds out whether the store takes a file. Unlike Check it asks no more than an export
// does. name must be the caller's own, and bounds what a store that cannot delete is left with.
func Probe(ctx context.Context, s Store, name string) error {
	key := ".pgexport-probe-" + name
	defer func() { _ = s.Remove(ctx, key) }()
	return writeString(ctx, s, key, key)
}
