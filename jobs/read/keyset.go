package read

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgerrcode"

	"pgexport/jobs/source"
	"pgexport/sql"
)

// searchTimeout is how long a page's transaction may look for rows that pass the filter.
const searchTimeout = 2 * time.Second

// Pager reads a keyset export: each range of the key is a page, in a transaction of its own. The
// pages do not overlap and leave no gap, so a row that keeps its key is read exactly once.
type Pager struct {
	Highest []string // the key at which the export ends; nil if there are no rows
	After   []string // the key behind which it starts; nil at the beginning

	// Written, if set, is called when the sink has every row up to a key, and more may follow.
	Written func(ctx context.Context, upTo []string) error

	// Definition is what every page is read under. A checkpoint fits only the same one.
	Definition *source.Definition

	rows   *Rows
	conn   *source.Conn
	scope  source.Scope
	keys   *keyspace
	ranges *ranges
	most   int // connections

	// sparse means that the filter passes too few rows to find a page of them in time. Pages are
	// then measured in rows of the source, whether they pass or not.
	sparse bool
}

// Pager finds the highest key, and ends tx. The pages are read on its connection.
func (r *Rows) Pager(ctx context.Context, tx *source.Tx) (*Pager, error) {
	keys, err := newKeyspace(ctx, tx, r.Query)
	if err != nil {
		return nil, err
	}
	p := &Pager{rows: r, conn: tx.Conn, scope: tx.Scope, keys: keys}
	if p.Definition, err = r.Define(ctx, tx, source.ManySnapshots); err != nil {
		return nil, err
	}
	if p.most, err = tx.MostConnections(ctx, r.Parallel); err != nil {
		return nil, err
	}
	if _, err := tx.Run(ctx, source.SetLocal(keySettings...)); err != nil {
		return nil, err
	}
	if p.Highest, err = p.search(ctx, tx, keys.highest); err != nil {
		return nil, err
	}
	return p, tx.End(ctx)
}

// Read writes the rows in (After, Highest] to sink.
func (p *Pager) Read(ctx context.Context, sink Sink) error {
	if p.Highest == nil {
		return nil
	}
	p.ranges = &ranges{cutter: p, sink: sink, definition: p.Definition, after: p.After, written: p.Written}
	readers := []reader{func(ctx, wanted context.Context) error { return p.readPages(ctx, wanted, p.conn, always) }}
	for whole := p.rows.Estimate; whole.Rows >= MinParallelRows && streams(whole) && len(readers) < p.most; {
		readers = append(readers, p.ranges.helper(p.conn.Session, len(readers)+1, p.help))
	}
	return p.ranges.run(ctx, p.conn.Session, readers)
}

func (p *Pager) next(ctx context.Context, tx *source.Tx, after key, n int) (key, error) {
	return p.search(ctx, tx, func(where string) string { return p.keys.step(after, n, and(where, p.keys.atMost(p.Highest))) })
}

func (p *Pager) selects(after, upTo key) []string {
	conditions := p.keys.between(after, upTo)
	if upTo == nil {
		for i := range conditions {
			conditions[i] = and(conditions[i], p.keys.atMost(p.Highest))
		}
	}
	return p.rows.Query.selectEach(conditions)
}

func (p *Pager) help(ctx, wanted context.Context, c *source.Conn, stay func() bool) error {
	c.Watch(ctx)
	return p.readPages(ctx, wanted, c, stay)
}

// readPages begins a transaction only when there is room for a whole page, so that a slow store
// keeps none open.
func (p *Pager) readPages(ctx, wanted context.Context, c *source.Conn, stay func() bool) error {
	for stay() {
		room := p.ranges.reserve(wanted)
		if room == 0 {
			break
		}
		tx, err := c.Begin(wanted, p.scope, source.BeginOptions{Settings: keySettings})
		if err != nil {
			if wanted.Err() != nil {
				return nil
			}
			return err
		}
		if err := p.readPage(ctx, tx, room); err != nil {
			return p.blame(ctx, c, err)
		}
	}
	return nil
}

// blame returns source.ErrRewritten for a page that failed because of a migration, as when the key
// has another type by now. Otherwise it returns err.
func (p *Pager) blame(ctx context.Context, c *source.Conn, err error) error {
	if sql.State(err) == "" || sql.Passing(err) {
		return err
	}
	if _, failed := c.Run(ctx, "ROLLBACK"); failed != nil {
		return err
	}
	tx, changed := c.Begin(ctx, p.scope, source.BeginOptions{})
	if changed == nil {
		changed = p.Definition.Confirm(ctx, tx)
	}
	if errors.Is(changed, source.ErrRewritten) {
		return changed
	}
	return err
}

func (p *Pager) readPage(ctx context.Context, tx *source.Tx, room int64) error {
	if err := tx.ConfirmColumns(ctx, p.rows.Query.Select(), p.rows.Columns); err != nil {
		return err
	}
	b, err := p.ranges.read(ctx, tx, room)
	if err != nil {
		return err
	}
	if err := tx.End(ctx); err != nil {
		return err
	}
	if b != nil {
		b.close()
	}
	return nil
}

// search returns the key that query selects: among the query's rows if that is quick, and otherwise
// among all the source's, though not in other tenants' partitions, each of which it would lock.
func (p *Pager) search(ctx context.Context, tx *source.Tx, query func(where string) string) (key, error) {
	keys := p.keys
	if !p.sparse {
		const undo = ";ROLLBACK TO search; RELEASE search"
		timeout := source.SetLocal(source.StatementTimeout(searchTimeout))
		found, err := keys.find(ctx, tx, "SAVEPOINT search;"+timeout+query(p.rows.Query.Predicate)+undo)
		if sql.State(err) != pgerrcode.QueryCanceled {
			return found, err
		}
		if _, err := tx.Run(ctx, undo); err != nil {
			return nil, err
		}
		p.sparse = true
	}
	return keys.find(ctx, tx, query(cmp.Or(p.rows.Query.Tenancy, and())))
}
