package export

import (
	"context"
	"fmt"
)

const (
	// minParallelRows is about where a second connection wins back what it takes to set up.
	minParallelRows = 50_000

	// maxSliceCost is how many times the whole query's cost all its slices together may have.
	maxSliceCost = 2
)

// parallel reports whether there are enough rows for more connections, and whether they come in
// key order as they are read. A query that first sorts or groups would do so for every range.
func (a *attempt) parallel(whole estimate) bool {
	return a.Parallel > 1 && a.Plan.KeyOrdered && len(a.Plan.Key) > 0 &&
		whole.Rows >= minParallelRows && whole.StartupCost < whole.TotalCost/10
}

// sliceable returns the keys to slice by, or nil if one COPY is better. It asks the planner about
// a real slice, since a condition on the key does not reach the index through every view.
func (a *attempt) sliceable(ctx context.Context, tx *transaction, whole estimate) (*keyspace, error) {
	// Each slice has its own now(), so a mark's second reading could differ from theirs.
	if a.marker != nil || !a.parallel(whole) || a.source.readers.Exhausted() {
		return nil, nil
	}
	keys, err := newKeyspace(ctx, tx, a.Plan)
	if err != nil {
		return nil, err
	}
	n := int(max(1, min(rangeBytes/(whole.Width+1), whole.Rows/4, maxRangeRows)))
	upTo, err := keys.find(ctx, tx, "SAVEPOINT unsliced;"+setLocal(rangeSettings...)+keys.step(nil, n, a.Plan.Predicate))
	if err != nil {
		return nil, err
	}
	if upTo != nil {
		var cost float64
		for _, condition := range keys.between(nil, upTo) {
			part, err := tx.explain(ctx, a.Plan.rows(condition))
			if err != nil {
				return nil, err
			}
			cost += part.TotalCost
		}
		if cost*whole.Rows/float64(n) <= maxSliceCost*whole.TotalCost {
			_, err := tx.run(ctx, "RELEASE unsliced")
			return keys, err
		}
	}
	_, err = tx.run(ctx, "ROLLBACK TO unsliced; RELEASE unsliced")
	return nil, err
}

// readSlices reads ranges in first's transaction, and in as many others with the same snapshot as
// can be had. None of those is waited for: whatever they do not take, first reads.
func (a *attempt) readSlices(ctx context.Context, first *transaction, keys *keyspace, f *file) error {
	rows, err := first.run(ctx, "SELECT pg_catalog.pg_export_snapshot()")
	if err != nil {
		return fmt.Errorf("share the snapshot: %w", err)
	}
	snapshot := string(rows[0][0])

	r := &ranges{keys: keys, file: f, step: func(ctx context.Context, tx *transaction, after key, n int) (key, error) {
		return keys.find(ctx, tx, keys.step(after, n, a.Plan.Predicate))
	}}
	readIn := func(ctx, wanted context.Context, tx *transaction) error {
		for r.reserve(wanted) {
			b, err := r.read(ctx, tx)
			if b == nil {
				return err
			}
			b.close()
		}
		return nil
	}

	readers := []reader{func(ctx, wanted context.Context) error { return readIn(ctx, wanted, first) }}
	for range a.Parallel - 1 {
		readers = append(readers, func(ctx, wanted context.Context) error {
			c := a.spareConn(wanted)
			if c == nil {
				return nil
			}
			defer a.disconnect(c)
			tx := a.join(wanted, c, snapshot)
			if tx == nil {
				return nil
			}
			defer a.watch(ctx, c)()
			if err := readIn(ctx, wanted, tx); err != nil {
				return err
			}
			return a.end(ctx, tx)
		})
	}
	return r.run(ctx, readers)
}

// spareConn returns one more connection, or nil if the pool or the server has none to spare.
func (a *attempt) spareConn(ctx context.Context) *conn {
	if a.source.readers.Exhausted() {
		return nil
	}
	c, _ := a.connect(ctx)
	return c
}

// join begins a transaction in snapshot, or returns nil if it cannot.
//
// It must not wait for a lock. It would stand behind an ALTER TABLE that stands behind the first
// transaction, which waits for this one's rows: a deadlock that PostgreSQL cannot see. Planning
// the whole query takes the locks that its slices will need.
func (a *attempt) join(ctx context.Context, c *conn, snapshot string) *transaction {
	tx, err := a.begin(ctx, c, beginOptions{settings: append([]Setting{noWait}, rangeSettings...), snapshot: snapshot})
	if err != nil {
		return nil
	}
	if _, err := tx.explain(ctx, a.Plan.rows()); err != nil {
		return nil
	}
	// Only a function can still ask for a new lock; a short wait is better than a failed attempt.
	if _, err := tx.run(ctx, setLocal(Setting{"lock_timeout", "5s"})); err != nil {
		return nil
	}
	return tx
}
