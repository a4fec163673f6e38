// Package read fetches a query's rows from the source: in one scan, in slices that share a
// snapshot, or in keyset pages. It writes them to a Sink, and knows nothing of files.
package read

import (
	"context"
	"fmt"
	"strings"

	"pgexport/jobs/source"
)

// Sink takes rows.
type Sink interface {
	// Copy returns the COPY statement that sends a SELECT's rows as the sink wants them.
	Copy(rows string) string
	// Binary reports whether that COPY is binary.
	Binary() bool
	// WriteRow takes the next row, and does not keep it. One goroutine calls it at a time.
	WriteRow(row []byte) error
}

// Rows is a query that the source has described and planned.
type Rows struct {
	Query    Query
	Columns  []source.Column
	Estimate source.Estimate
	Parallel int // the most connections to read on
}

// Prepare learns what can be known of a query's rows before any is read.
func Prepare(ctx context.Context, tx *source.Tx, query Query, parallel int) (_ *Rows, err error) {
	defer func() {
		if err != nil && query.Own != nil {
			err = fmt.Errorf("%w: %w", ErrInOwnQuery, err)
		}
	}()
	if query, err = query.Bind(ctx, tx.Conn); err != nil {
		return nil, err
	}
	r := &Rows{Query: query, Parallel: parallel}
	if r.Columns, err = tx.Describe(ctx, query.Select()); err != nil {
		return nil, err
	}
	if r.Estimate, err = tx.Explain(ctx, query.Select()); err != nil {
		return nil, err
	}
	return r, nil
}

// Read writes the rows of tx's snapshot to sink, and leaves tx open.
func (r *Rows) Read(ctx context.Context, tx *source.Tx, sink Sink) error {
	way, err := r.Choose(ctx, tx)
	if err != nil {
		return err
	}
	if way.cutter != nil {
		return r.readSlices(ctx, tx, way, sink)
	} else if way.halves != nil {
		return r.readHalves(ctx, tx, way, sink)
	}
	if r.Estimate.Rows >= MinParallelRows && tx.Session.Pace.Busy(ctx) {
		way.Settings = append(way.Settings, noWorkers) // no pause reaches them before the first row
	}
	scanAll := func() error { return scan(ctx, tx, sink, sink.WriteRow, r.Query.Select()) }
	if r.Estimate.Rows < MinParallelRows || r.Query.untrusted() {
		return tx.With(ctx, way.Settings, scanAll)
	}

	// Even one query can start to call a function that is replaced while it runs.
	definition, err := r.Define(ctx, tx, source.OneSnapshot)
	if err != nil {
		return err
	}
	if err := tx.With(ctx, way.Settings, scanAll); err != nil {
		return err
	}
	return definition.Confirm(ctx, tx)
}

// Define returns what must not change while the rows are read in several queries.
func (r *Rows) Define(ctx context.Context, tx *source.Tx, span source.Span) (*source.Definition, error) {
	return tx.Define(ctx, r.Query.Select(), r.Query.Source, span)
}

// scan gives write the rows of the SELECTs, one after another, as sink wants them.
func scan(ctx context.Context, tx *source.Tx, sink Sink, write source.RowWriter, selects ...string) error {
	var copies strings.Builder
	for _, rows := range selects {
		copies.WriteString(sink.Copy(rows) + ";")
	}
	return tx.Copy(ctx, copies.String(), sink.Binary(), write)
}
