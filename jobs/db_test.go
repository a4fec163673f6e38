package jobs_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/jobs"
	"pgexport/sql"
	"pgexport/sql/pgtest"
)

func openOne(t *testing.T, url string) *jobs.DB {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	must(t, err)
	db, err := jobs.Connect(config, 1)
	must(t, err)
	t.Cleanup(db.Close)
	return db
}

func TestEvenAReadLeavesADemotedServer(t *testing.T) {
	t.Parallel()
	db := openOne(t, pgtest.Empty(t).URL)
	demoted, err := jobs.Value[int](t.Context(), db, "SELECT pg_backend_pid() FROM set_config('default_transaction_read_only', 'on', false)")
	must(t, err)

	_, err = jobs.Value[int](t.Context(), db, "SELECT 1")
	want(t, "demoted", jobs.Demoted(err), true)
	want(t, "transient", sql.Passing(err), true)

	next, err := jobs.Value[int](t.Context(), db, "SELECT pg_backend_pid()")
	must(t, err)
	want(t, "on a new connection", next != demoted, true)
}

func TestAConnectionThatDiedWhileIdleFailsNoCall(t *testing.T) {
	t.Parallel()
	database := pgtest.Empty(t)
	db := openOne(t, database.URL)
	pid, err := jobs.Value[int](t.Context(), db, "SELECT pg_backend_pid()")
	must(t, err)

	database.Exec(t, "SELECT pg_terminate_backend($1, 60000), pg_sleep(1.1)", pid) // idle for long enough to be asked
	must(t, db.Exec(t.Context(), "SELECT 1"))
}
