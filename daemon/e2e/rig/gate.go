package rig

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"pgexport/sql/pgtest"
)

// Gate holds exports in mid-flight, for as long as it is shut.
type Gate struct {
	t    testing.TB
	Conn *pgx.Conn
}

// GatedOrders adds the report gated, which is all_orders with a gate at one
// row, and shuts the gate.
func (s *Site) GatedOrders(atID int) *Gate {
	s.T.Helper()
	s.DBA.Exec(s.T, fmt.Sprintf(`
		CREATE FUNCTION pass_gate() RETURNS boolean LANGUAGE plpgsql STABLE COST 1
		AS 'BEGIN PERFORM pg_advisory_lock_shared(1); RETURN pg_advisory_unlock_shared(1); END';
		CREATE VIEW gated AS SELECT * FROM orders WHERE CASE WHEN id = %d THEN pass_gate() ELSE true END;
		INSERT INTO pgexport.export_reports (name, source, key_columns, tenant_independent)
		VALUES ('gated', 'gated', '{id}', true)`, atID))
	return ShutGate(s.T, s.DBA)
}

// NewGate returns an open gate on db's server.
func NewGate(t testing.TB, db *pgtest.DB) *Gate { return &Gate{t, db.Conn(t)} }

// ShutGate shuts the gate on db's server. It opens when that server stops.
func ShutGate(t testing.TB, db *pgtest.DB) *Gate {
	t.Helper()
	g := NewGate(t, db)
	g.Shut()
	return g
}

func (g *Gate) Shut() { g.Exec("SELECT pg_advisory_lock(1)") }
func (g *Gate) Open() { g.Exec("SELECT pg_advisory_unlock(1)") }

func (g *Gate) Exec(sql string) {
	g.t.Helper()
	_, err := g.Conn.Exec(g.t.Context(), sql)
	Must(g.t, err)
}

// WaitFor returns when exactly n backends stand at the gate.
func (g *Gate) WaitFor(n int) {
	g.t.Helper()
	pgtest.Eventually(g.t, fmt.Sprint(n, " backends at the gate"), func() bool {
		var waiting int
		Must(g.t, g.Conn.QueryRow(g.t.Context(), `
			SELECT count(*) FROM pg_locks
			WHERE locktype = 'advisory' AND NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))`).Scan(&waiting))
		return waiting == n
	})
}
