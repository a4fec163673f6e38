package export

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"pgexport/jobs/format"
	"pgexport/sql"
)

// transaction is a read-only transaction that has locked the source and taken its snapshot.
type transaction struct {
	*conn
	pid        int32 // from the server: a pooler makes up the one in the handshake
	snapshotAt time.Time
	asOf       time.Time // on a replica, the last commit that it had replayed
}

// beginOptions are what sets one kind of transaction apart from the others.
type beginOptions struct {
	settings []Setting
	snapshot string // to share, from pg_export_snapshot

	// temporary creates a temporary table, which the transaction may fill but could not create
	// once it is read-only.
	temporary string
}

// noWait gives up on any lock that is not free. Unlike NOWAIT, it covers the locks that planning
// takes: on indexes, and on what LOCK refuses.
var noWait = Setting{"lock_timeout", "1ms"}

const (
	beginReadOnly = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"

	takeSnapshot = pinMoney + `SELECT pg_catalog.pg_backend_pid(), pg_catalog.to_json(pg_catalog.clock_timestamp()),
		pg_catalog.to_json(coalesce(
			CASE WHEN pg_catalog.pg_is_in_recovery() THEN pg_catalog.pg_last_xact_replay_timestamp() END,
			pg_catalog.clock_timestamp()))`

	// findRewritten compares the file that each table in use has now with the one that it had in
	// the snapshot. A table that the snapshot does not know has taken another's name.
	findRewritten = `SELECT l.relation::pg_catalog.regclass
		FROM pg_catalog.pg_locks AS l
		WHERE l.pid = pg_catalog.pg_backend_pid() AND l.locktype = 'relation' AND l.relation >= 16384
		AND pg_catalog.pg_relation_filenode(l.relation)
			<> coalesce((SELECT c.relfilenode FROM pg_catalog.pg_class AS c WHERE c.oid = l.relation), 0)
		AND (pg_catalog.pg_identify_object('pg_catalog.pg_class'::pg_catalog.regclass, l.relation, 0)).type
			IN ('table', 'materialized view');`
)

// begin starts a transaction in one round trip. The lock comes before the snapshot because
// TRUNCATE and ALTER TABLE leave a table that looks empty to every older snapshot.
func (a *attempt) begin(ctx context.Context, c *conn, options beginOptions) (*transaction, error) {
	setUp := beginReadOnly + a.setLocals(c, options.settings)
	lock, snapshot := "", takeSnapshot
	if a.Plan.Relation != "" {
		lock = "LOCK TABLE " + a.Plan.Relation + " IN ACCESS SHARE MODE;"
	}
	if options.snapshot != "" {
		snapshot = "SET TRANSACTION SNAPSHOT " + literal(options.snapshot) + ";" + snapshot
	}
	if options.temporary != "" {
		setUp += "SET TRANSACTION READ WRITE;"
		snapshot = options.temporary + ";SET TRANSACTION READ ONLY;" + snapshot
	}

	rows, err := c.run(ctx, setUp+lock+snapshot)
	if state := sql.State(err); lock != "" && (state == pgerrcode.WrongObjectType || state == pgerrcode.InsufficientPrivilege) {
		// LOCK refuses materialized views, foreign tables, and roles that are granted only some
		// columns. For those, end finds out afterwards whether it was needed.
		rows, err = c.run(ctx, "ROLLBACK;"+setUp+snapshot)
	}
	if err != nil {
		return nil, fmt.Errorf("open the source: %w", err)
	}

	tx := &transaction{conn: c}
	row := rows[0]
	if err := errors.Join(json.Unmarshal(row[0], &tx.pid), tx.snapshotAt.UnmarshalJSON(row[1]), tx.asOf.UnmarshalJSON(row[2])); err != nil {
		return nil, fmt.Errorf("read the snapshot's time: %w", err)
	}
	a.progress.began(tx)
	return tx, nil
}

// end ends the transaction, and fails if what it read cannot be trusted.
//
// It rolls back, which also undoes any SET that a function ran. A query can leave more behind, such
// as advisory locks, so its transaction stays open and disconnect closes the connection: a pooler
// then drops its own connection to the server instead of lending it to someone else.
func (a *attempt) end(ctx context.Context, tx *transaction) error {
	statements := findRewritten
	if a.Plan.Query == "" {
		statements += "ROLLBACK"
	}
	rows, err := tx.run(ctx, statements)
	a.progress.ended(tx.conn)
	if err != nil {
		return fmt.Errorf("end the transaction: %w", err)
	}
	if len(rows) > 0 {
		return fmt.Errorf("%w: %s", ErrSourceRewritten, rows[0][0])
	}
	return nil
}

// describe returns the plan's columns. It also proves a query to be one whole statement, which
// makes it safe inside a COPY: that goes by the simple protocol, which would run several.
func (tx *transaction) describe(ctx context.Context, plan Plan) ([]format.Column, error) {
	statement, err := tx.PgConn().Prepare(ctx, "", plan.rows(), nil)
	if err != nil {
		return nil, fmt.Errorf("prepare the query: %w", err)
	}
	if len(statement.Fields) == 0 {
		return nil, ErrNoColumns
	}
	columns := make([]format.Column, len(statement.Fields))
	for i, field := range statement.Fields {
		columns[i] = plan.column(field.Name, field.DataTypeOID, field.TypeModifier)
	}
	return columns, nil
}

// copyRows gives each row of the SELECTs, in turn, to write, which must not keep it. An error may
// follow any number of good rows.
func (tx *transaction) copyRows(ctx context.Context, f format.Format, write rowWriter, selects ...string) error {
	var copies strings.Builder
	for _, rows := range selects {
		copies.WriteString(f.Copy(rows) + ";")
	}
	if f.Binary() {
		write = write.withoutFraming
	}
	if _, err := tx.PgConn().CopyTo(ctx, write, copies.String()); err != nil {
		return fmt.Errorf("copy rows: %w", err)
	}
	return nil
}

// rowWriter takes one row a call, which is how CopyTo writes.
type rowWriter func(row []byte) error

func (write rowWriter) Write(row []byte) (int, error) { return len(row), write(row) }

// withoutFraming drops the header that binary COPY sends with its first row, and the trailer.
// Neither can be taken for a row, which starts with a count of at most 1,664 fields.
func (write rowWriter) withoutFraming(message []byte) error {
	const header = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	row := bytes.TrimPrefix(message, []byte(header))
	if len(row) == 0 || string(row) == "\xff\xff" {
		return nil
	}
	return write(row)
}
