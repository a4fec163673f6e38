package export

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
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

// Publisher records a committed file within the transaction that has marked its rows. That
// transaction commits only if it returns nil.
type Publisher func(ctx context.Context, conn *pgx.Conn, result Result) error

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

// marker is the transaction that marks an attempt's rows. It is READ COMMITTED, so that it waits
// for a row's other writers and does not fail.
type marker struct {
	*attempt
	original  Plan   // Plan itself may come to name a copy of the rows
	batchRows string // the SELECT that lists the batch, in the transaction that read the file

	conn     *conn
	unwatch  func()
	received int64
}

// beginMarking returns the statements that open a marking transaction with an empty batch. It
// does not ask for READ WRITE, which would override the setting that fences a demoted primary.
func (spec Spec) beginMarking(c *conn, extra ...Setting) string {
	definitions := spec.Plan.Mark.each(func(_ int, name, typ string) string { return name + " " + typ })
	return "BEGIN ISOLATION LEVEL READ COMMITTED;" + spec.setLocals(c, extra) + pinMoney +
		"CREATE TEMPORARY TABLE " + batchTable + " (" + definitions + ") ON COMMIT DROP"
}

// fill begins the transaction, and copies the batch into it from the one that read the file.
//
// It must not touch the source while that one is open. It could stand behind an ALTER TABLE that
// stands behind the reader: a deadlock that PostgreSQL cannot see.
func (m *marker) fill(ctx context.Context, from *transaction) (err error) {
	if m.conn, err = m.connectTo(ctx, m.source.markers); err != nil {
		return err
	}
	m.unwatch = m.watch(ctx, m.conn)
	if err := m.createBatch(ctx); err != nil {
		return fmt.Errorf("%w: create pgexport_batch: %w", ErrMarkFailed, err)
	}

	var chunk bytes.Buffer
	flush := func() error {
		copied, err := m.conn.PgConn().CopyFrom(ctx, &chunk, "COPY "+batchTable+" FROM STDIN")
		m.received += copied.RowsAffected()
		return err
	}
	add := rowWriter(func(row []byte) error {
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

func (m *marker) createBatch(ctx context.Context) error {
	if _, err := m.conn.run(ctx, m.beginMarking(m.conn)); err != nil {
		return err
	}
	tx := &transaction{conn: m.conn}
	if err := m.conn.QueryRow(ctx, "SELECT pg_catalog.pg_backend_pid(), pg_catalog.now()").Scan(&tx.pid, &tx.snapshotAt); err != nil {
		return err
	}
	m.progress.began(tx)
	return nil
}

// commit marks the rows of a durable file, and publishes it. After an error from COMMIT itself it
// may have done both.
func (m *marker) commit(ctx context.Context, result Result) error {
	err := m.mark(ctx, result.Rows)
	if err == nil {
		err = m.Publish(ctx, m.conn.Conn.Conn, result)
	}
	if err == nil {
		_, err = m.conn.run(ctx, "COMMIT")
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrMarkFailed, err)
	}
	return nil
}

func (m *marker) mark(ctx context.Context, rows int64) error {
	if m.received != rows {
		return fmt.Errorf("the file has %d rows, and a second reading of the source gave %d", rows, m.received)
	}
	// The job's time zone is an end user's choice, and must not decide what now() writes.
	if _, err := m.conn.run(ctx, raiseWorkMem+"ANALYZE "+batchTable+"; SET LOCAL TimeZone TO DEFAULT"); err != nil {
		return err
	}
	// The extended protocol takes only one statement.
	if _, err := m.conn.PgConn().ExecParams(ctx, m.original.Mark.SQL, nil, nil, nil, nil).Close(); err != nil {
		return fmt.Errorf("mark_sql: %w", err)
	}

	// Deferred triggers belong to the mark: they run as its role, and before the job's row is locked.
	switch read, err := m.conn.run(ctx, "SET CONSTRAINTS ALL IMMEDIATE;"+batchWasRead); {
	case err != nil:
		return fmt.Errorf("mark_sql: %w", err)
	case len(read) == 0:
		return errors.New("mark_sql does not read pgexport_batch, so it could mark rows that are not in the file")
	}

	// The source is seen just as the next job would see it. INTERSECT takes nulls as equal.
	left, err := m.conn.run(ctx, m.setLocals(m.conn, nil)+
		"SELECT pg_catalog.count(*) FROM ("+m.original.markedRows()+" INTERSECT TABLE "+batchTable+") AS unmarked;"+
		"SET LOCAL role TO DEFAULT")
	if err != nil {
		return fmt.Errorf("look for unmarked rows: %w", err)
	}
	if count := string(left[0][0]); count != "0" {
		return fmt.Errorf("after mark_sql the source still returns %s of the file's %d rows", count, rows)
	}
	return nil
}

// close rolls back whatever has not been committed.
func (m *marker) close() {
	if m.conn != nil {
		m.unwatch()
		m.disconnect(m.conn)
	}
}

func (p Plan) markedRows() string {
	p.SelectList, p.Ordering = p.Mark.selectList(), ""
	return p.rows()
}
