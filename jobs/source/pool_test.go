package source

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/sql/pgtest"
)

// open returns a Source with one reader, which the caller closes.
func open(t *testing.T, url string) *Source {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		t.Fatal(err)
	}
	s, err := Open(config, 1)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// No daemon ends such a backend, since it belongs to no attempt.
func TestAnEstimateThatIsCutOffLetsGoOfItsLock(t *testing.T) {
	t.Parallel()
	db := pgtest.Empty(t)
	db.Exec(t, `CREATE TABLE t (id int);
		CREATE FUNCTION gate() RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN
			WHILE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = 'gate'::regproc) LOOP PERFORM pg_sleep(0.01); END LOOP;
			RETURN 1;
		END $$`)
	network, opener := pgtest.NewProxy(t, db), db.Conn(t)
	s := open(t, network.URL)
	t.Cleanup(s.Close)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	go func() {
		for ctx.Err() == nil { // one may time out at the gate before it is seen there
			_, _ = s.EstimateRows(ctx, Scope{}, func(context.Context, *Conn) (string, error) { return "SELECT FROM t WHERE id = gate()", nil })
		}
	}()

	locked := func() bool {
		return pgtest.Value[bool](t, db, `SELECT count(*) > 0 FROM pg_locks JOIN pg_database d ON d.oid = database
			WHERE relation = 't'::regclass AND datname = current_database()`)
	}
	pgtest.Eventually(t, "the estimate has its lock", locked)
	network.Stall()
	defer network.Cut()
	if _, err := opener.Exec(t.Context(), "SELECT pg_advisory_lock('gate'::regproc::oid::bigint)"); err != nil {
		t.Fatal(err)
	}
	pgtest.Eventually(t, "the lock is free", func() bool { return !locked() })
}
