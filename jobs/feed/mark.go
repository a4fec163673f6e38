package feed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"pgexport/jobs/read"
	"pgexport/jobs/source"
)

// ErrMarkFailed wraps every failure to mark the rows of a file, passing trouble too.
var ErrMarkFailed = errors.New("cannot mark the rows")

// Mark says how to record that a file's rows have been sent.
type Mark struct {
	SQL     string       `json:"sql"`     // one statement, which reads pgexport_batch
	Columns []MarkColumn `json:"columns"` // of the source, and of pgexport_batch
}

// MarkColumn is one column of the batch.
type MarkColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

const (
	batchTable = "pg_temp.pgexport_batch"

	// batchChunk is how much of the batch is in memory on its way from one connection to the other.
	batchChunk = 256 << 10

	// A join with the batch that spills updates the table in many passes, while its rows stay locked.
	// There is one such join to a feed, so it may have what the DBA allows for maintenance.
	raiseWorkMem = `SELECT pg_catalog.set_config('work_mem', pg_catalog.max(setting::integer)::text, true)
		FROM pg_catalog.pg_settings WHERE name IN ('work_mem', 'maintenance_work_mem');`

	// The batch's other uses take other locks, so this one shows that a query has named it.
	batchWasRead = `SELECT FROM pg_catalog.pg_locks
		WHERE pid = pg_catalog.pg_backend_pid() AND mode = 'AccessShareLock' AND relation = '` + batchTable + `'::pg_catalog.regclass`
)

// each joins an expression over every column.
func (m *Mark) each(expr func(i int, name, typ string) string) string {
	exprs := make([]string, len(m.Columns))
	for i, column := range m.Columns {
		exprs[i] = expr(i, pgx.Identifier{column.Name}.Sanitize(), column.Type)
	}
	return strings.Join(exprs, ", ")
}

func (m *Mark) selectList() string {
	return m.each(func(_ int, name, _ string) string { return "s." + name })
}

// Marker marks the rows of one attempt. Its methods are called in order: Pin, Fill and Commit.
type Marker struct {
	mark      *Mark
	unmarked  string // the SELECT of the mark's columns from the source
	batchRows string // the SELECT that lists the batch, in the transaction that reads the file

	conn     *source.Conn
	scope    source.Scope
	received int64
}

// NewMarker returns a Marker for the rows of query. The caller closes it.
func NewMarker(mark *Mark, query read.Query) *Marker {
	query.SelectList, query.Ordering = mark.selectList(), ""
	return &Marker{mark: mark, unmarked: query.Select(), batchRows: query.Select()}
}

// begin opens a marking transaction with an empty batch.
func (m *Mark) begin(ctx context.Context, c *source.Conn, scope source.Scope, settings ...source.Setting) error {
	_, err := c.BeginWriting(ctx, scope, settings...)
	if err == nil {
		definitions := m.each(func(_ int, name, typ string) string { return name + " " + typ })
		_, err = c.Run(ctx, "CREATE TEMPORARY TABLE "+batchTable+" ("+definitions+") ON COMMIT DROP")
	}
	if err != nil {
		return fmt.Errorf("create pgexport_batch: %w", err)
	}
	return nil
}

// Fill begins the marking transaction, and copies the batch into it from the one that read the file.
//
// It must not touch the source while that one is open. It could stand behind an ALTER TABLE that
// stands behind the reader: a deadlock that PostgreSQL cannot see.
func (m *Marker) Fill(ctx context.Context, from *source.Tx) (err error) {
	if m.conn, err = from.Session.ConnectToMark(ctx); err != nil {
		return err
	}
	m.scope = from.Scope
	if err := m.mark.begin(ctx, m.conn, m.scope); err != nil {
		return fmt.Errorf("%w: %w", ErrMarkFailed, err)
	}

	var chunk bytes.Buffer
	flush := func() error {
		copied, err := m.conn.PgConn().CopyFrom(ctx, &chunk, "COPY "+batchTable+" FROM STDIN")
		m.received += copied.RowsAffected()
		return err
	}
	add := source.RowWriter(func(row []byte) error {
		if chunk.Write(row); chunk.Len() < batchChunk {
			return nil
		}
		return flush()
	})
	if _, err = from.PgConn().CopyTo(ctx, add, "COPY ("+m.batchRows+") TO STDOUT"); err == nil {
		err = flush()
	}
	if err != nil {
		return fmt.Errorf("%w: fill pgexport_batch: %w", ErrMarkFailed, err)
	}
	return nil
}

// Commit marks the rows of a durable file, and has publish record the file in the same transaction.
// After an error from COMMIT itself it may have done both.
func (m *Marker) Commit(ctx context.Context, rows int64, publish func(*pgx.Conn) error) error {
	err := m.markRows(ctx, rows)
	if err == nil {
		err = publish(m.conn.Conn.Conn)
	}
	if err == nil {
		_, err = m.conn.Run(ctx, "COMMIT")
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrMarkFailed, err)
	}
	return nil
}

func (m *Marker) markRows(ctx context.Context, rows int64) error {
	if m.received != rows {
		return fmt.Errorf("the file has %d rows, and a second reading of the source gave %d", rows, m.received)
	}
	// The job's time zone is an end user's choice, and must not decide what now() writes.
	if _, err := m.conn.Run(ctx, raiseWorkMem+"ANALYZE "+batchTable+"; SET LOCAL TimeZone TO DEFAULT"); err != nil {
		return err
	}
	return givingWay(ctx, m.conn, func() error { return m.runMark(ctx, rows) })
}

// runMark runs mark_sql, and makes sure that it has marked the batch.
func (m *Marker) runMark(ctx context.Context, rows int64) error {
	// The extended protocol takes only one statement.
	if _, err := m.conn.PgConn().ExecParams(ctx, m.mark.SQL, nil, nil, nil, nil).Close(); err != nil {
		return fmt.Errorf("mark_sql: %w", err)
	}

	// Deferred triggers belong to the mark: they run as its role, and before the job's row is locked.
	switch locks, err := m.conn.Run(ctx, "SET CONSTRAINTS ALL IMMEDIATE;"+batchWasRead); {
	case err != nil:
		return fmt.Errorf("mark_sql: %w", err)
	case len(locks) == 0:
		return errors.New("mark_sql does not read pgexport_batch, so it could mark rows that are not in the file")
	}

	// The source is seen just as the next job would see it. INTERSECT takes nulls as equal.
	left, err := m.conn.Run(ctx, m.conn.SetUp(m.scope)+
		"SELECT pg_catalog.count(*) FROM ("+m.unmarked+" INTERSECT TABLE "+batchTable+") AS unmarked;"+
		"SET LOCAL role TO DEFAULT")
	if err != nil {
		return fmt.Errorf("look for unmarked rows: %w", err)
	}
	if count := string(left[0][0]); count != "0" {
		return fmt.Errorf("after mark_sql the source still returns %s of the file's %d rows", count, rows)
	}
	return nil
}

// Close rolls back whatever has not been committed.
func (m *Marker) Close() {
	if m.conn != nil {
		m.conn.Close()
	}
}
