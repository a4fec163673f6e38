package read

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"pgexport/jobs/internal/scratch"
	"pgexport/jobs/source"
)

// keySample is how many rows are looked at to find the middle of a key.
const keySample = 2000

var errNoRoom = errors.New("the temporary directory has no room for the rows")

// halves are the SELECTs of a query's earlier and later rows.
type halves struct{ earlier, later string }

// halve cuts a query that has to be sorted by its key, or returns nil if that would not pay. Such a
// key does not follow the heap, so the first rows there are a fair sample of it.
func halve(ctx context.Context, tx *source.Tx, q Query) (*halves, error) {
	whole, err := tx.Explain(ctx, q.Select())
	if err != nil {
		return nil, err
	}
	if reads, err := tx.ReadsClock(ctx, q.Select()); reads || err != nil { // each connection has its own now()
		return nil, err
	}
	keys, err := newKeyspace(ctx, tx, q)
	if err != nil {
		return nil, err
	}
	var middle key
	err = tx.With(ctx, []source.Setting{{Name: "enable_indexscan", Value: "off"}}, func() error {
		sample := fmt.Sprintf("SELECT k FROM (SELECT %s FROM %s WHERE %s LIMIT %d) AS sample (k) WHERE k IS NOT NULL ORDER BY k OFFSET %d LIMIT 1",
			q.Key[0].Expr, q.Source, q.Predicate, keySample, keySample/2)
		plan, err := tx.Explain(ctx, sample)
		if err == nil && plan.TotalCost < whole.TotalCost/10 { // a view that groups is computed whole
			middle, err = keys.find(ctx, tx, sample)
		}
		return err
	})
	if middle == nil {
		return nil, err
	}
	// Spelled so, the condition cannot draw the planner to the key's index.
	isEarlier := "(" + strings.Join(keys.between(nil, middle), " OR ") + ")"
	selects := q.selectEach([]string{isEarlier + " IS TRUE", isEarlier + " IS NOT TRUE"})
	for _, query := range selects {
		if half, err := tx.Explain(ctx, query); err != nil || half.TotalCost > 0.75*whole.TotalCost {
			return nil, err
		}
	}
	return &halves{selects[0], selects[1]}, nil
}

// readHalves has two connections each sort and send one half. The later half waits in a temporary
// file. If it gets no connection or no room, first reads that too.
func (r *Rows) readHalves(ctx context.Context, first *source.Tx, way Way, sink Sink) error {
	snapshot, definition, err := r.share(ctx, first)
	if err != nil {
		return err
	}
	readIn := func(tx *source.Tx, write source.RowWriter, query string) error {
		if err := tx.With(ctx, way.Settings, func() error { return scan(ctx, tx, sink, write, query) }); err != nil {
			return err
		}
		return definition.Confirm(ctx, tx)
	}

	later, err := scratch.New()
	if err != nil {
		return readIn(first, sink.WriteRow, r.Query.Select())
	}
	defer later.Close()
	var taken, kept atomic.Bool
	wanted, stopWanting := context.WithCancel(ctx)
	defer stopWanting()
	helped := background(first.Session, func() error {
		return first.Session.Help(wanted, 2, func(c *source.Conn, _ func() bool) error {
			tx := r.join(wanted, c, first.Scope, snapshot)
			if tx == nil || taken.Swap(true) {
				return nil
			}
			c.Watch(ctx)
			room := scratch.Room()
			err := readIn(tx, func(row []byte) error {
				if later.Size()+int64(len(row)) > room || later.WriteRecord(row) != nil {
					return errNoRoom
				}
				return nil
			}, way.halves.later)
			if errors.Is(err, errNoRoom) {
				return nil
			} else if err != nil {
				return err
			}
			kept.Store(later.Flush() == nil)
			return tx.End(ctx)
		})
	})

	if err := readIn(first, sink.WriteRow, way.halves.earlier); err != nil {
		first.Session.Fail(err)
		<-helped
		return err
	}
	if !taken.Swap(true) {
		stopWanting()
	}
	if err := keepOpen(ctx, first, helped); err != nil {
		return err
	}
	if !kept.Load() {
		return readIn(first, sink.WriteRow, way.halves.later)
	}
	return keepOpen(ctx, first, background(first.Session, func() error { return replay(ctx, later, sink) }))
}

func replay(ctx context.Context, rows *scratch.File, sink Sink) (err error) {
	var row []byte
	for r := rows.Reader(); err == nil && ctx.Err() == nil; {
		if row, err = scratch.ReadRecord(r, row); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = sink.WriteRow(row)
		}
	}
	return cmp.Or(err, context.Cause(ctx))
}

// background runs work, whose failure ends the whole attempt.
func background(session *source.Session, work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- orFail(session, work()) }()
	return done
}

// keepOpen waits for work. Meanwhile it keeps the server from taking tx for a dead daemon's.
func keepOpen(ctx context.Context, tx *source.Tx, work <-chan error) error {
	for {
		select {
		case err := <-work:
			return err
		case <-time.After(time.Minute):
			_ = tx.Ping(ctx) // its next statement reports a lost connection
		}
	}
}
