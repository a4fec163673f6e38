package read

import (
	"context"
	"time"

	"pgexport/jobs/source"
)

// readSlices reads ranges in first's transaction, and in as many others with the same snapshot as
// can be had. None of those is waited for: whatever they do not take, first reads.
//
// If ranges turn out to cost more than they gain, it reads the rest in one query.
func (r *Rows) readSlices(ctx context.Context, first *source.Tx, way Way, sink Sink) error {
	snapshot, definition, err := r.share(ctx, first)
	if err != nil {
		return err
	}
	most, err := first.MostConnections(ctx, r.Parallel)
	if err != nil {
		return err
	}
	slices := &ranges{cutter: way.cutter, sink: sink, definition: definition, mayGiveUp: true}
	readIn := func(ctx, wanted context.Context, tx *source.Tx, stay func() bool) error {
		return tx.With(ctx, way.Settings, func() error {
			for stay() {
				room := slices.reserve(wanted)
				if room == 0 {
					break
				}
				b, err := slices.read(ctx, tx, room)
				if b == nil || err != nil {
					return err
				}
				b.close()
			}
			return nil
		})
	}

	readers := []reader{func(ctx, wanted context.Context) error { return readIn(ctx, wanted, first, always) }}
	for n := 2; n <= most; n++ {
		readers = append(readers, slices.helper(first.Session, n, func(ctx, wanted context.Context, c *source.Conn, stay func() bool) error {
			tx := r.join(wanted, c, first.Scope, snapshot)
			if tx == nil {
				return nil
			}
			c.Watch(ctx)
			if err := readIn(ctx, wanted, tx, stay); err != nil {
				return err
			}
			return tx.End(ctx)
		}))
	}
	if err := slices.run(ctx, first.Session, readers); err != nil || slices.after == nil {
		return err
	}
	if err := scan(ctx, first, sink, sink.WriteRow, slices.selects(slices.after, nil)...); err != nil {
		return err
	}
	return definition.Confirm(ctx, first)
}

// share returns what other transactions need to read the same rows as first.
func (r *Rows) share(ctx context.Context, first *source.Tx) (snapshot string, definition *source.Definition, err error) {
	if snapshot, err = first.Snapshot(ctx); err == nil {
		definition, err = r.Define(ctx, first, source.OneSnapshot)
	}
	return snapshot, definition, err
}

// join begins a transaction in snapshot, or returns nil if it cannot.
//
// It must not wait for a lock. It would stand behind an ALTER TABLE that stands behind the first
// transaction, which waits for this one's rows: a deadlock that PostgreSQL cannot see. Planning
// the whole query takes the locks that its slices will need.
func (r *Rows) join(ctx context.Context, c *source.Conn, scope source.Scope, snapshot string) *source.Tx {
	tx, err := c.Begin(ctx, scope, source.BeginOptions{Settings: []source.Setting{source.NoWait}, Snapshot: snapshot})
	if err != nil {
		return nil
	}
	if _, err := tx.Explain(ctx, r.Query.Select()); err != nil {
		return nil
	}
	// Only a function can still ask for a new lock; a short wait is better than a failed attempt.
	if _, err := tx.Run(ctx, source.SetLocal(source.LockTimeout(5*time.Second))); err != nil {
		return nil
	}
	return tx
}
