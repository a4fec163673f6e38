package source

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"pgexport/jobs/source/pace"
)

const (
	// census needs no grant: pg_stat_activity hides what other roles' sessions do, but not their names.
	// The last fifth of each limit on connections, and at least five, are left to others.
	census = `WITH session AS MATERIALIZED (
			SELECT a.usesysid, a.datid, a.application_name AS name, l.virtualxid
			FROM pg_catalog.pg_stat_get_activity(NULL) AS a
			LEFT JOIN pg_catalog.pg_lock_status() AS l ON l.pid = a.pid AND l.virtualxid = l.virtualtransaction
			WHERE a.usesysid IS NOT NULL AND a.datid IS NOT NULL)
		SELECT pg_catalog.json_build_object('At', pg_catalog.clock_timestamp(), 'Replica', pg_catalog.pg_is_in_recovery(),
			'Backend', pg_catalog.pg_backend_pid(),
			'Commits', (SELECT pg_catalog.sum(pg_catalog.pg_stat_get_db_xact_commit(oid)) FROM pg_catalog.pg_database),
			'Open', ARRAY(SELECT virtualxid FROM session WHERE virtualxid IS NOT NULL AND NOT pg_catalog.starts_with(name, 'pgexport')),
			'Exports', (SELECT pg_catalog.count(*) FROM session WHERE pg_catalog.starts_with(name, '` + TagPrefix + `')),
			'Spare', (SELECT pg_catalog.min(allowed - greatest(5, allowed / 5) - used) FROM (
				SELECT pg_catalog.current_setting('max_connections')::integer - pg_catalog.current_setting('superuser_reserved_connections')::integer
					- coalesce(pg_catalog.current_setting('reserved_connections', true)::integer, 0), (SELECT pg_catalog.count(*) FROM session)
				UNION ALL SELECT datconnlimit, (SELECT pg_catalog.count(*) FROM session WHERE datid = d.oid)
				FROM pg_catalog.pg_database AS d WHERE datname = pg_catalog.current_database()
				UNION ALL SELECT rolconnlimit, (SELECT pg_catalog.count(*) FROM session WHERE usesysid = r.oid)
				FROM pg_catalog.pg_roles AS r WHERE rolname = session_user
			) AS limits (allowed, used) WHERE allowed >= 0))`

	// nap counts the naps that end well after the shortest. The server times them itself, so that a slow
	// network, a pooler or a busy daemon adds nothing. The first only falls in step with a coarse timer.
	nap = `WITH nap AS MATERIALIZED (
			SELECT n, pg_catalog.clock_timestamp() AS slept, pg_catalog.pg_sleep(0.0009), pg_catalog.clock_timestamp() AS woke
			FROM pg_catalog.generate_series(0, 32) AS n WHERE pg_catalog.clock_timestamp() < pg_catalog.now() + '80 ms')
		SELECT pg_catalog.json_build_object('Naps', pg_catalog.count(*), 'Late', pg_catalog.count(*) FILTER (WHERE took > shortest + '0.3 ms'))
		FROM (SELECT woke - slept AS took, pg_catalog.min(woke - slept) OVER () AS shortest FROM nap WHERE n > 0) AS naps`

	// slowWhenTimeout leaves the control connection free in time for Session.Stop.
	slowWhenTimeout = 500 * time.Millisecond
	lookTimeout     = 2 * time.Second
)

// Obey makes its sessions keep a governor's pace. It is called before the first.
func (s *Source) Obey(governor *pace.Governor) { s.governor = governor }

// Commits is about how many transactions it has committed. Readers and looks roll back.
func (s *Source) Commits() int64 {
	return s.readers.Commits(0) + s.markers.Commits(s.markers.Stat().AcquireCount()) + s.control.Commits(s.control.Stat().AcquireCount()-s.looks.Load())
}

// Census counts the server's sessions, and their work.
func (s *Source) Census(ctx context.Context) (pace.Census, error) {
	seen, greeted, err := look[struct {
		pace.Census
		Backend uint32
	}](ctx, s, census)
	seen.Pooled = seen.Backend != greeted // a pooler makes up the process id in its handshake
	return seen.Census, err
}

// Nap has a backend take short naps, and counts those after which it had to wait for a processor.
func (s *Source) Nap(ctx context.Context) (naps, late int, _ error) {
	seen, _, err := look[struct{ Naps, Late int }](ctx, s, nap)
	return seen.Naps, seen.Late, err
}

// look rolls back, so that no daemon takes another's looks for an application's commits.
func look[T any](ctx context.Context, s *Source, query string) (seen T, pid uint32, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, lookTimeout, ErrStalled)
	defer cancel()
	err = s.control.use(ctx, func(ctx context.Context, c *Conn) error {
		s.looks.Add(1)
		pid = c.PgConn().PID()
		rows, err := c.Run(ctx, "BEGIN READ ONLY; SET LOCAL application_name = 'pgexport pace'; SET LOCAL jit = off;"+query+";ROLLBACK")
		if err != nil {
			return err
		}
		return json.Unmarshal(rows[0][0], &seen)
	})
	return seen, pid, err
}

// Holds runs one read-only statement that returns a boolean. Null, or no row, is false.
func (s *Source) Holds(ctx context.Context, query string) (holds bool, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, lookTimeout, ErrStalled)
	defer cancel()
	err = s.control.lend(ctx, "pgexport pace", slowWhenTimeout, func(ctx context.Context, c *Conn) error {
		if _, err := c.Run(ctx, beginReadOnly+c.SetUp(Scope{}, StatementTimeout(slowWhenTimeout))); err != nil {
			return err
		}
		columns, err := (&Tx{Conn: c}).Describe(ctx, query)
		if err != nil {
			return err
		}
		if len(columns) != 1 || columns[0].OID != pgtype.BoolOID {
			return errors.New("it must return one column, of type boolean")
		}
		result := c.PgConn().ExecParams(ctx, query, nil, nil, nil, nil).Read()
		holds = result.Err == nil && len(result.Rows) > 0 && string(result.Rows[0][0]) == "t"
		return result.Err
	})
	return holds, err
}
