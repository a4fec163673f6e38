package feed

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"

	"pgexport/jobs/source"
	"pgexport/sql"
)

// Cursor is what a snapshot is known to have seen. It never comes from the rows: the highest
// value of a column says nothing of the transactions that have yet to commit.
type Cursor struct {
	Database string    `json:"database"` // the source's identity
	XID      int64     `json:"xid"`      // every transaction below it had ended
	Moment   time.Time `json:"moment"`   // every commit before it was visible, by the primary's clock

	newestXID int64
}

// cursorOf describes tx's snapshot. It calls no WAL function, which some hosts refuse.
func cursorOf(ctx context.Context, tx *source.Tx, replicaCovers time.Time) (c Cursor, err error) {
	// now() is when the transaction began, which is before it took its snapshot.
	err = tx.QueryRow(ctx, `
		SELECT pg_catalog.pg_snapshot_xmin(s)::text::bigint, pg_catalog.pg_snapshot_xmax(s)::text::bigint,
			CASE WHEN pg_catalog.pg_is_in_recovery() THEN $1::pg_catalog.timestamptz ELSE pg_catalog.now() END
		FROM pg_catalog.pg_current_snapshot() AS s`, replicaCovers).Scan(&c.XID, &c.newestXID, &c.Moment)
	if err == nil {
		c.Database, err = identify(ctx, tx)
	}
	if err != nil {
		return Cursor{}, fmt.Errorf("find the feed's cursor: %w", err)
	}
	return c, nil
}

// identify names the database in a way that a failover keeps and a restore does not. Where a host
// withholds the cluster's identifier, the source's oid stands in.
func identify(ctx context.Context, tx *source.Tx) (string, error) {
	ask := func(cluster string) string {
		return "SELECT pg_catalog.concat(" + cluster + ", '/', oid) FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database();" +
			"RELEASE identify"
	}
	rows, err := tx.Run(ctx, "SAVEPOINT identify;"+ask("(pg_catalog.pg_control_system()).system_identifier"))
	switch sql.State(err) {
	case pgerrcode.InsufficientPrivilege, pgerrcode.FeatureNotSupported, pgerrcode.UndefinedFunction:
		rows, err = tx.Run(ctx, "ROLLBACK TO identify;"+ask("pg_catalog.to_regclass(nullif("+source.Literal(tx.Scope.Relation)+", ''))::pg_catalog.oid"))
	}
	if err != nil {
		return "", err
	}
	return string(rows[0][0]), nil
}
