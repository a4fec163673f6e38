package store

import (
	"context"
	"crypto/rand"
)

// A Probe finds out whether a store takes a file. Unlike Check it asks no more than an export
// does. It always writes the same key, which bounds what a store that cannot delete is left with.
type Probe struct {
	store Store
	key   string
	left  bool // the key may be in the store
}

// NewProbe returns a Probe for one goroutine at a time.
func NewProbe(s Store) *Probe { return &Probe{store: s, key: ".pgexport-probe-" + rand.Text()} }

// Try writes a small file, and removes it.
func (p *Probe) Try(ctx context.Context) error {
	p.left = true
	defer p.Tidy(ctx)
	return writeString(ctx, p.store, p.key, p.key)
}

// Tidy removes the file if an earlier Try could not.
func (p *Probe) Tidy(ctx context.Context) {
	p.left = p.left && p.store.Remove(ctx, p.key) != nil
}
