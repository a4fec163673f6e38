package source

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"pgexport/jobs/source/pace"
)

const (
	// census needs no grant: pg_stat_activity hides what other roles' sessions do, but not their names.
	census = `SELECT (SELECT pg_catalog.sum(pg_catalog.pg_stat_get_db_xact_commit(oid)) FROM pg_catalog.pg_database),
		(SELECT pg_catalog.string_agg(l.virtualxid, ' ')
		 FROM pg_catalog.pg_lock_status() AS l JOIN pg_catalog.pg_stat_get_activity(NULL) AS a USING (pid)
		 WHERE l.virtualxid = l.virtualtransaction AND a.usesysid IS NOT NULL AND a.datid IS NOT NULL
		 AND NOT pg_catalog.starts_with(a.application_name, 'pgexport'))`

	// lateness takes short naps, and compares the longest with the shortest. The server times them
	// itself, so that a slow network, a pooler or a busy daemon adds nothing.
	lateness = `SELECT extract(epoch FROM pg_catalog.max(woke - slept) - pg_catalog.min(woke - slept))
		FROM (SELECT pg_catalog.clock_timestamp() AS slept, pg_catalog.pg_sleep(0.0009), pg_catalog.clock_timestamp() AS woke
		      FROM pg_catalog.generate_series(1, 8)) AS naps`

	// slowWhenTimeout leaves the control connection free in time for Session.Stop.
	slowWhenTimeout = 500 * time.Millisecond
	lookTimeout     = 2 * time.Second
)

// Obey makes the sessions that ask for it keep the governor's pace. It is called before the first.
func (s *Source) Obey(governor *pace.Governor) { s.governor = governor }

// Census counts the work of the server's other sessions.
func (s *Source) Census(ctx context.Context) (pace.Census, error) {
	row, err := s.look(ctx, census)
	if err != nil {
		return pace.Census{}, err
	}
	commits, err := strconv.ParseInt(string(row[0]), 10, 64)
	return pace.Census{Commits: commits, Open: strings.Fields(string(row[1]))}, err
}

// Lateness is how long a backend that wakes up now may wait for a processor.
func (s *Source) Lateness(ctx context.Context) (time.Duration, error) {
	row, err := s.look(ctx, lateness)
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(string(row[0]) + "s")
}

// look rolls back, so that no daemon takes another's looks for an application's commits.
func (s *Source) look(ctx context.Context, query string) (row [][]byte, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, lookTimeout, ErrStalled)
	defer cancel()
	err = s.control.use(ctx, func(ctx context.Context, c *Conn) error {
		rows, err := c.Run(ctx, "BEGIN READ ONLY; SET LOCAL application_name = 'pgexport pace';"+query+";ROLLBACK")
		if err == nil {
			row = rows[0]
		}
		return err
	})
	return row, err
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
