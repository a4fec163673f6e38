package sql_test

import (
	"strconv"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"pgexport/sql"
	"pgexport/sql/pgtest"
	"pgexport/sql/pgtest/jobtest"
)

// These tests put the schema in databases that do things their own way.

func TestEveryTableWorksUnderAPublicationOfAllTables(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Super(t).Exec(t, "CREATE PUBLICATION everything FOR ALL TABLES")
	db.Exec(t, "UPDATE pgexport.export_settings SET paused = true")
	for _, table := range pgtest.Value[[]string](t, db, "SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = 'pgexport'") {
		db.Exec(t, "DELETE FROM pgexport."+table)
	}
}

func TestATransactionThatTurnsNotifyOffCanBePrepared(t *testing.T) {
	t.Parallel()
	db := pgtest.NewServer(t, "max_prepared_transactions=1").New(t)
	db.Exec(t, classesReport)
	app := db.Conn(t)
	for _, statement := range []string{`
		BEGIN;
		SET LOCAL pgexport.notify = off;
		INSERT INTO pgexport.export_jobs (report, requested_by) VALUES ('classes', 'ann');
		SELECT pgexport.download_url(id), pgexport.cancel(id), pgexport.retry(id) FROM pgexport.export_jobs;
		SELECT pgexport.erase(NULL, 'ann'), pgexport.enqueue('{"report": "classes"}');
		PREPARE TRANSACTION 'export'`,
		"COMMIT PREPARED 'export'",
		"LISTEN export_jobs; INSERT INTO pgexport.export_jobs (report) VALUES ('classes')",
	} {
		if _, err := app.Exec(t.Context(), statement); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := app.WaitForNotification(t.Context()); err != nil {
		t.Errorf("the next transaction did not notify: %v", err)
	}
	if queued := pgtest.Value[int](t, db, "SELECT count(*) FROM pgexport.export_jobs WHERE status = 'queued'"); queued != 2 {
		t.Errorf("%d jobs are queued, want 2", queued)
	}
}

func TestEveryNotifyCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	if direct := pgtest.Value[[]string](t, pgtest.New(t), `
		SELECT ARRAY(SELECT proname::text FROM pg_proc
		             WHERE pronamespace = 'pgexport'::regnamespace AND proname <> 'hint' AND prosrc ~ 'NOTIFY \w+[;,]|pg_notify')`); len(direct) > 0 {
		t.Errorf("these should notify through pgexport.hint: %v", direct)
	}
}

func TestSerializableInsertsConflictOnlyOverTheLimits(t *testing.T) {
	t.Parallel()
	q := jobtest.New(t)
	// Eight tenants' transactions, all open at once.
	aborts := func() (n int) {
		count := func(err error) {
			if sql.State(err) == pgerrcode.SerializationFailure {
				n++
			} else if err != nil {
				t.Fatal(err)
			}
		}
		var open []pgx.Tx
		for tenant := range 8 {
			tx, err := q.App.Conn(t).BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.Serializable})
			count(err)
			_, err = tx.Exec(t.Context(), "INSERT INTO pgexport.export_jobs (report, tenant_id, requested_by) VALUES ('orders', $1, 'ann')", strconv.Itoa(tenant))
			if count(err); err == nil {
				open = append(open, tx)
			}
		}
		for _, tx := range open {
			count(tx.Commit(t.Context()))
		}
		return n
	}

	if aborts() == 0 {
		t.Error("none aborted under the limits, so the manual need not warn of it")
	}
	q.Exec(t, "UPDATE pgexport.export_settings SET max_queued_per_tenant = NULL, max_jobs_per_minute = NULL")
	if n := aborts(); n > 0 {
		t.Errorf("%d aborted with no limits", n)
	}
}
