package export

import (
	"context"

	"pgexport/jobs/format"
)

// readSnapshot writes the rows of one moment to f.
func (a *attempt) readSnapshot(ctx context.Context, f *file) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	defer a.disconnect(c)
	defer a.watch(ctx, c)()

	start := a.start
	if a.marker != nil {
		start = a.marker.start
	}
	tx, shape, err := start(ctx, c)
	if err != nil {
		return err
	}
	if err := f.create(ctx, shape.format, tx.asOf); err != nil {
		return err
	}

	keys, err := a.sliceable(ctx, tx, shape.estimate)
	switch {
	case err != nil:
	case keys != nil:
		err = a.readSlices(ctx, tx, keys, f)
	default:
		err = tx.copyRows(ctx, f.format, f.writeRow, a.Plan.rows())
	}
	if err == nil && a.marker != nil {
		err = a.marker.fill(ctx, tx)
	}
	if err != nil {
		return err
	}
	return a.end(ctx, tx)
}

// shape is what an attempt learns of its rows before it reads any.
type shape struct {
	columns  []format.Column
	format   format.Format
	estimate estimate
}

// start begins an attempt's first transaction.
func (a *attempt) start(ctx context.Context, c *conn) (tx *transaction, s shape, err error) {
	if err = a.awaitReplay(ctx, c); err != nil {
		return nil, s, err
	}
	if tx, err = a.begin(ctx, c, beginOptions{}); err != nil {
		return nil, s, err
	}
	if s.columns, err = tx.describe(ctx, a.Plan); err != nil {
		return nil, s, err
	}
	if s.format, err = format.New(ctx, c.Conn.Conn, a.Plan.Format, s.columns, a.Plan.Options); err != nil {
		return nil, s, err
	}
	if s.estimate, err = tx.explain(ctx, a.Plan.rows()); err != nil {
		return nil, s, err
	}
	a.progress.estimated.Store(new(s.estimate.rows()))
	return tx, s, nil
}
