package export

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"pgexport/jobs/format"
	"pgexport/sql"
)

// searchTimeout is how long a page's transaction may look for rows that pass the filter.
const searchTimeout = 2 * time.Second

// pager reads a keyset export: each range of the key is a page, in a transaction of its own. The
// pages do not overlap and leave no gap, so a row that keeps its key is read exactly once.
type pager struct {
	*attempt
	ranges  *ranges
	columns []format.Column

	// sparse means that the filter passes too few rows to find a page of them in time. Pages are
	// then measured in rows of the source, whether they pass or not.
	sparse bool
}

// readKeyset writes the rows up to the highest key at the job's start to f.
func (a *attempt) readKeyset(ctx context.Context, f *file) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	defer a.disconnect(c)
	defer a.watch(ctx, c)()

	tx, shape, err := a.start(ctx, c)
	if err != nil {
		return err
	}
	keys, err := newKeyspace(ctx, tx, a.Plan)
	if err != nil {
		return err
	}
	r := &ranges{keys: keys, file: f}
	p := &pager{attempt: a, ranges: r, columns: shape.columns}
	if _, err := tx.run(ctx, setLocal(rangeSettings...)); err != nil {
		return err
	}
	highest, err := p.search(ctx, tx, keys.highest)
	if err != nil {
		return err
	}
	if err := a.end(ctx, tx); err != nil {
		return err
	}

	if a.resumable(shape.format) {
		from, err := a.resumePoint(ctx, shape, highest, tx.asOf)
		if err != nil {
			return err
		}
		checkpoints, err := f.resume(ctx, shape.format, from)
		if err != nil {
			return err
		}
		highest, r.after, r.written = from.Highest, from.After, checkpoints.written
	} else if err := f.create(ctx, shape.format, tx.asOf); err != nil {
		return err
	}
	if highest == nil {
		return nil
	}

	r.limit = keys.atMost(highest)
	r.step = func(ctx context.Context, tx *transaction, after key, n int) (key, error) {
		return p.search(ctx, tx, func(where string) string { return keys.step(after, n, and(where, r.limit)) })
	}
	readers := []reader{func(ctx, wanted context.Context) error { return p.readPages(ctx, wanted, c) }}
	for a.parallel(shape.estimate) && len(readers) < a.Parallel {
		readers = append(readers, p.help)
	}
	return r.run(ctx, readers)
}

// help reads pages on one more connection, if there is one to be had.
func (p *pager) help(ctx, wanted context.Context) error {
	c := p.spareConn(wanted)
	if c == nil {
		return nil
	}
	defer p.disconnect(c)
	defer p.watch(ctx, c)()
	return p.readPages(ctx, wanted, c)
}

// readPages begins a transaction only when there is room for a whole page, so that a slow store
// keeps none open.
func (p *pager) readPages(ctx, wanted context.Context, c *conn) error {
	for p.ranges.reserve(wanted) {
		tx, err := p.begin(wanted, c, beginOptions{settings: rangeSettings})
		if err != nil {
			if wanted.Err() != nil {
				return nil
			}
			return err
		}
		if err := p.readPage(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}

func (p *pager) readPage(ctx context.Context, tx *transaction) error {
	// Nothing is locked between pages, and the format would misread a column of another type.
	columns, err := tx.describe(ctx, p.Plan)
	if err != nil {
		return err
	}
	if !slices.Equal(columns, p.columns) {
		return fmt.Errorf("%w: its columns changed", ErrSourceRewritten)
	}
	b, err := p.ranges.read(ctx, tx)
	if err != nil {
		return err
	}
	if err := p.end(ctx, tx); err != nil {
		return err
	}
	if b != nil {
		b.close()
	}
	return nil
}

// search returns the key that query selects: among the plan's rows if that is quick, and otherwise
// among all the source's.
func (p *pager) search(ctx context.Context, tx *transaction, query func(where string) string) (key, error) {
	keys := p.ranges.keys
	if !p.sparse {
		const undo = ";ROLLBACK TO search; RELEASE search"
		timeout := setLocal(Setting{"statement_timeout", milliseconds(searchTimeout)})
		found, err := keys.find(ctx, tx, "SAVEPOINT search;"+timeout+query(p.Plan.Predicate)+undo)
		if sql.State(err) != pgerrcode.QueryCanceled {
			return found, err
		}
		if _, err := tx.run(ctx, undo); err != nil {
			return nil, err
		}
		p.sparse = true
	}
	return keys.find(ctx, tx, query(and()))
}
