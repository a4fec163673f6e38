package source

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// TagPrefix starts the application_name of every backend that reads for an export.
const TagPrefix = "pgexport job "

// ownBackends are the export backends that this login may end. Parallel workers carry the tag
// too, but go with their leader.
const ownBackends = `pg_catalog.pg_stat_activity AS a
	WHERE a.usename = session_user AND a.datname = pg_catalog.current_database()
	AND a.backend_type = 'client backend' AND pg_catalog.starts_with(a.application_name, '` + TagPrefix + `')`

// askAsLogin runs a query over ownBackends. A login that starts in another role, by ALTER ROLE or its
// URL, could neither see nor end them, so the role is dropped for the batch's transaction.
func askAsLogin[T any](ctx context.Context, s *Source, scan pgx.RowToFunc[T], query string, args ...any) (found []T, err error) {
	var batch pgx.Batch
	batch.Queue("SELECT pg_catalog.set_config('role', 'none', true)")
	batch.Queue(query, args...).Query(func(rows pgx.Rows) (err error) {
		found, err = pgx.CollectRows(rows, scan)
		return err
	})
	err = s.control.use(ctx, func(ctx context.Context, c *Conn) error { return c.SendBatch(ctx, &batch).Close() })
	return found, err
}

// Attempt is an attempt as the source sees it.
type Attempt struct {
	Tag      string
	Blocking time.Duration // how long another session has waited for one of its locks
}

// Attempts lists the attempts, of any daemon, that have a backend of this login in this database.
//
// A wait for a virtual transaction id does not count as blocking: CREATE INDEX CONCURRENTLY, on any
// table, waits so for every older snapshot, and holds up no reader or writer meanwhile.
func (s *Source) Attempts(ctx context.Context) ([]Attempt, error) {
	attempts, err := askAsLogin(ctx, s, pgx.RowToStructByPos[Attempt], `
		WITH waiter AS MATERIALIZED (
			SELECT pg_catalog.clock_timestamp() - waitstart AS waited, pg_catalog.pg_blocking_pids(pid) AS blockers
			FROM pg_catalog.pg_locks WHERE NOT granted AND locktype <> 'virtualxid'
		)
		SELECT a.application_name, coalesce(max((SELECT max(waited) FROM waiter WHERE a.pid = ANY (blockers))), '0')
		FROM `+ownBackends+` GROUP BY 1 ORDER BY 1`)
	if err != nil {
		return nil, fmt.Errorf("list export backends: %w", err)
	}
	return attempts, nil
}

// Terminate ends the backends that carry tag, and waits a moment for them to go. A cancel request
// would not do: a backend that is blocked on its client ignores it. Each pid is looked up by the
// tag in the same statement, because one that was noted earlier may be another session's by now.
func (s *Source) Terminate(ctx context.Context, tag string) error {
	_, err := askAsLogin(ctx, s, pgx.RowTo[bool],
		`SELECT pg_catalog.pg_terminate_backend(a.pid, 200) FROM `+ownBackends+` AND a.application_name = $1`, tag)
	if err != nil {
		return fmt.Errorf("terminate export backends: %w", err)
	}
	return nil
}
