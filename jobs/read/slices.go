package read

import (
	"context"
	"time"

	"pgexport/jobs/source"
)

const (
	// MinParallelRows is about where a second connection wins back what it takes to set up.
	MinParallelRows = 50_000

	// maxSliceCost is how many times the whole query's cost all its slices together may have.
	maxSliceCost = 2
)

// parallel reports whether there are enough rows for more connections, and whether they come in
// key order as they are read. A query that first sorts or groups would do so for every range.
func (r *Rows) parallel() bool {
	whole := r.Estimate
	return r.Parallel > 1 && r.Query.KeyOrdered && len(r.Query.Key) > 0 &&
		whole.Rows >= MinParallelRows && whole.StartupCost < whole.TotalCost/10
}

// sliceable returns the keys to slice by, or nil if one COPY is better. It asks the planner about
// a real slice, since a condition on the key does not reach the index through every view.
func (r *Rows) sliceable(ctx context.Context, tx *source.Tx) (*keyspace, error) {
	if !r.parallel() || !tx.Session.HasSpare() {
		return nil, nil
	}
	whole := r.Estimate
	keys, err := newKeyspace(ctx, tx, r.Query)
	if err != nil {
		return nil, err
	}
	n := int(max(1, min(rangeBytes/(whole.Width+1), whole.Rows/4, maxRangeRows)))
	upTo, err := keys.find(ctx, tx, "SAVEPOINT unsliced;"+source.SetLocal(rangeSettings...)+keys.step(nil, n, r.Query.Predicate))
	if err != nil {
		return nil, err
	}
	if upTo != nil {
		var cost float64
		for _, condition := range keys.between(nil, upTo) {
			part, err := tx.Explain(ctx, r.Query.Select(condition))
			if err != nil {
				return nil, err
			}
			cost += part.TotalCost
		}
		if cost*whole.Rows/float64(n) <= maxSliceCost*whole.TotalCost {
			_, err := tx.Run(ctx, "RELEASE unsliced")
			return keys, err
		}
	}
	_, err = tx.Run(ctx, "ROLLBACK TO unsliced; RELEASE unsliced")
	return nil, err
}

// readSlices reads ranges in first's transaction, and in as many others with the same snapshot as
// can be had. None of those is waited for: whatever they do not take, first reads.
func (r *Rows) readSlices(ctx context.Context, first *source.Tx, keys *keyspace, sink Sink) error {
	snapshot, err := first.Snapshot(ctx)
	if err != nil {
		return err
	}

	slices := &ranges{keys: keys, sink: sink, step: func(ctx context.Context, tx *source.Tx, after key, n int) (key, error) {
		return keys.find(ctx, tx, keys.step(after, n, r.Query.Predicate))
	}}
	readIn := func(ctx, wanted context.Context, tx *source.Tx) error {
		for slices.reserve(wanted) {
			b, err := slices.read(ctx, tx)
			if b == nil {
				return err
			}
			b.close()
		}
		return nil
	}

	readers := []reader{func(ctx, wanted context.Context) error { return readIn(ctx, wanted, first) }}
	for range r.Parallel - 1 {
		readers = append(readers, func(ctx, wanted context.Context) error {
			c := first.Session.Spare(wanted)
			if c == nil {
				return nil
			}
			defer c.Close()
			tx := r.join(wanted, c, first.Scope, snapshot)
			if tx == nil {
				return nil
			}
			c.Watch(ctx)
			if err := readIn(ctx, wanted, tx); err != nil {
				return err
			}
			return tx.End(ctx)
		})
	}
	return slices.run(ctx, first.Session, readers)
}

// join begins a transaction in snapshot, or returns nil if it cannot.
//
// It must not wait for a lock. It would stand behind an ALTER TABLE that stands behind the first
// transaction, which waits for this one's rows: a deadlock that PostgreSQL cannot see. Planning
// the whole query takes the locks that its slices will need.
func (r *Rows) join(ctx context.Context, c *source.Conn, scope source.Scope, snapshot string) *source.Tx {
	tx, err := c.Begin(ctx, scope, source.BeginOptions{Settings: append([]source.Setting{source.NoWait}, rangeSettings...), Snapshot: snapshot})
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
