package source

import (
	"context"
	"fmt"

	"github.com/jackc/pgerrcode"

	"pgexport/sql"
)

// host is what a server allows, of the things that exports can do without.
type host struct {
	// noticesHangUp: it takes client_connection_check_interval, as one on Windows does not.
	// Without it, a query whose daemon has died runs until another daemon ends it.
	noticesHangUp bool
	// showsReplay: it says how far it has replayed, and to what time, as Aurora does not.
	showsReplay bool
}

// learnHost asks once for each connection, since the next may reach another server.
func (c *Conn) learnHost(ctx context.Context) (err error) {
	const key = "host"
	var known bool
	if c.host, known = c.PgConn().CustomData()[key].(host); known {
		return nil
	}
	c.host.noticesHangUp, err = c.allows(ctx, "SELECT pg_catalog.set_config('client_connection_check_interval', '1s', true)")
	if err == nil {
		c.host.showsReplay, err = c.allows(ctx, "SELECT pg_catalog.pg_last_wal_replay_lsn(), pg_catalog.pg_last_xact_replay_timestamp()")
	}
	if err != nil {
		return fmt.Errorf("ask the source what it allows: %w", err)
	}
	c.PgConn().CustomData()[key] = c.host
	return nil
}

func (c *Conn) allows(ctx context.Context, statement string) (bool, error) {
	_, err := c.Run(ctx, statement)
	switch sql.State(err) {
	case pgerrcode.FeatureNotSupported, pgerrcode.InsufficientPrivilege, pgerrcode.InvalidParameterValue, pgerrcode.ObjectNotInPrerequisiteState:
		return false, nil
	}
	return err == nil, err
}

func (h host) settings() []Setting {
	if !h.noticesHangUp {
		return nil
	}
	return []Setting{{"client_connection_check_interval", "1s"}}
}

// replayedUntil is SQL for the time of a replica's last commit. It is null on a primary, and where
// the host does not say.
func (h host) replayedUntil() string {
	if !h.showsReplay {
		return "NULL"
	}
	return "CASE WHEN pg_catalog.pg_is_in_recovery() THEN pg_catalog.pg_last_xact_replay_timestamp() END"
}

// hasReplayed is SQL for whether a replica has the job's request, with its argument $1.
//
// Without WAL positions it goes by the claim, which got its id after the request had committed. So
// any transaction from that id on ends later in the WAL.
func (h host) hasReplayed(t Terms) (condition, argument string) {
	if h.showsReplay && t.WALPosition != "" {
		return "pg_catalog.pg_last_wal_replay_lsn() >= $1::text::pg_lsn", t.WALPosition
	}
	return "pg_catalog.pg_snapshot_xmax(pg_catalog.pg_current_snapshot()) > $1::text::xid8", t.ClaimXID
}
