package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/daemon"
	"pgexport/sql/pgtest"
)

func TestFeedThatCannotMarkPublishesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(1000)
	s.dba.Exec(t, `
		ALTER TABLE orders ADD edited_at timestamptz;
		CREATE OR REPLACE VIEW unsent AS SELECT * FROM orders WHERE NOT exported`)
	p := s.serve()

	for _, c := range []struct{ columns, markSQL, want string }{
		{"{id}", markOrders + " AND o.id <> 500", "still returns 1 of the file's 1000 rows"},
		{"{id,edited_at}", markOrders + " AND o.edited_at = b.edited_at", "still returns 1000"},
		{"{id}", "UPDATE orders SET exported = true", "does not read pgexport_batch"},
		{"{id}", markOrders + " AND 1 / (b.id - 900) < 2", "division by zero"},
		{"{id}", strings.Replace(markOrders, "exported = true", "exported = true, note = ''", 1), "permission denied"},
		{"{id}", "COMMIT", "pgexport_batch"},
	} {
		s.setFeed("mark_columns = $1, mark_sql = $2", c.columns, c.markSQL)
		j := s.waitFor(s.insert(feedJob), "failed")
		if j.ErrorCode != "mark_failed" || j.Attempts != 1 || !strings.Contains(j.Error, c.want) || s.markedRows() != 0 {
			t.Errorf("%s marked %d rows, and left %+v", c.markSQL, s.markedRows(), j)
		}
	}
	s.waitUntilTidy()
	if p.metric(`pgexport_jobs_finished_total{error_code="mark_failed",report="feed",status="failed"}`) != 6 {
		t.Error("the failures are not counted")
	}

	s.setFeed("mark_sql = $1", "-- as typed\n"+markOrders+";\n")
	s.export(feedJob)
	s.wantSentOnce(1000)
}

func TestFeedMarksAsItsRoleAndTenant(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(1000)
	clerk := s.dba.Role(t, "clerk").User
	s.dba.Super(t).Exec(t, "ALTER ROLE "+s.exporter.User+" NOINHERIT; GRANT "+clerk+" TO "+s.exporter.User)
	s.dba.Exec(t, `
		ALTER VIEW unsent SET (security_invoker);
		ALTER TABLE orders ADD marked_by text, ENABLE ROW LEVEL SECURITY;
		CREATE POLICY reads ON orders FOR SELECT USING (tenant_id = current_setting('app.tenant')::integer);
		CREATE POLICY marks ON orders FOR UPDATE USING (tenant_id = current_setting('app.tenant')::integer AND id <> 5);
		GRANT SELECT, UPDATE ON orders, unsent TO `+clerk)
	s.setFeed("run_as = $1, tenant_setting = 'app.tenant', mark_sql = $2", clerk,
		strings.Replace(markOrders, "true", "true, marked_by = concat_ws(' ', current_user, current_setting('TimeZone'))", 1))
	s.serve()

	request := `{"report": "feed", "tenant_id": "42", "options": {"time_zone": "Pacific/Chatham"}}`
	if j := s.waitFor(s.insert(request), "failed"); j.ErrorCode != "mark_failed" {
		t.Errorf("with a row that the role may read but not mark, the job is %+v", j)
	}
	s.dba.Exec(t, "ALTER POLICY marks ON orders USING (tenant_id = current_setting('app.tenant')::integer)")
	s.export(request)
	s.export(`{"report": "feed", "tenant_id": "1"}`)
	s.export(request)

	s.wantSentOnce(400)
	if !pgtest.Value[bool](t, s.dba, `
		SELECT bool_and(tenant_id = 42 AND marked_by = $1 || ' ' || current_setting('TimeZone')) FROM orders WHERE exported`, clerk) {
		t.Error("the rows were not marked as run_as, for the tenant and in the server's time zone")
	}
}

func TestFeedSendsARowEditedInMidExportAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(1000)
	gate := s.gatedOrders(500)
	s.dba.Exec(t, "CREATE OR REPLACE VIEW unsent AS SELECT * FROM gated WHERE NOT exported")
	s.setFeed("mark_columns = '{id,version}', mark_sql = $1", markOrders+" AND o.version = b.version")
	s.serve()

	request := `{"report": "feed", "columns": ["id", "version"], "options": {"profile": "data"}}`
	first := s.insert(request)
	gate.waitFor(1)
	s.dba.Exec(t, "UPDATE orders SET version = 2 WHERE id IN (1, 1000)")
	// This one is still uncommitted when the mark gets to it.
	edit, err := s.dba.Conn(t).Begin(t.Context())
	must(t, err)
	_, err = edit.Exec(t.Context(), "UPDATE orders SET version = 2 WHERE id = 7")
	must(t, err)
	gate.open()
	pgtest.Eventually(t, "the mark waits for the edit", func() bool {
		return pgtest.Value[bool](t, s.exporter, `
			SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'`)
	})
	must(t, edit.Commit(t.Context()))

	if file := string(s.file(s.waitFor(first, "done"))); strings.Count(file, ",1\n") != 1000 {
		t.Error("the first file does not have every row in its first version")
	}
	if file := string(s.export(request)); file != "id,version\n1,2\n7,2\n1000,2\n" {
		t.Errorf("the second file is %q", file)
	}
}

func TestFeedIgnoresALaggingReplica(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t)
	s := newSiteOn(t, primary.New(t))
	s.loadFeed(1000)
	gate := s.gatedMark()
	replica := primary.Replica(t)
	s.dba.On(replica).Super(t).Exec(t, "SELECT pg_wal_replay_pause()")
	flags := []string{"--source-url", s.exporter.On(replica).URL, "--lease", "2s"}

	// The watchdog must find a frozen daemon's mark, although it is not on the source.
	frozen := s.serve(flags...)
	id := s.insert(`{"report": "feed", "max_attempts": 100}`)
	gate.waitFor(1)
	frozen.signal(syscall.SIGSTOP)
	stale := s.job(id).Attempts
	s.serve(flags...)
	pgtest.Eventually(t, "a later attempt has locked the rows", func() bool {
		return s.job(id).Attempts > stale && pgtest.Value[bool](t, s.exporter, `
			SELECT count(*) = 1 FROM pg_stat_activity, pgexport.export_jobs
			WHERE application_name LIKE '% ' || left(claim::text, 8) AND wait_event = 'advisory'`)
	})
	frozen.signal(syscall.SIGCONT)
	gate.open()
	s.waitFor(id, "done")
	frozen.stop()

	s.export(`{"report": "feed", "max_attempts": 100}`)
	replica.Stop()
	s.export(`{"report": "feed", "max_attempts": 100}`)
	s.wantSentOnce(1000)
}

func TestFeedMarkOutlastsTheLease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(100)
	gate := s.gatedMark()
	s.serve("--lease", "3s")

	id := s.insert(feedJob)
	gate.waitFor(1)
	began := s.job(id).HeartbeatAt
	next := s.insert(feedJob)
	pgtest.Eventually(t, "heartbeats go on for longer than the lease", func() bool {
		return s.job(id).HeartbeatAt.Sub(began) > 3*time.Second
	})
	if why := pgtest.Value[string](t, s.app, "SELECT pgexport.waiting_for($1)", next); why != "earlier_job" {
		t.Errorf("the next job waits for %s", why)
	}
	if !pgtest.Value[bool](t, s.app, "SELECT pg_blocking_pids(backend_pids[1]) <> '{}' FROM pgexport.export_running") {
		t.Error("export_running does not show the marking backend")
	}
	gate.open()

	if j := s.waitFor(id, "done"); j.Attempts != 1 {
		t.Errorf("the job is %+v", j)
	}
	s.waitFor(next, "done")
	s.wantSentOnce(100)
}

func TestFeedMarkGivesWay(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(100)
	gate := s.gatedMark()
	s.serve()

	cancelled := s.insert(feedJob)
	gate.waitFor(1)
	s.app.Exec(t, "SELECT pgexport.cancel($1)", cancelled)
	s.waitFor(cancelled, "cancelled")
	gate.waitFor(0)

	// With no notification, the worker learns of these only as it finishes.
	for _, ending := range []string{
		"INSERT INTO pgexport.cancel_requests (job_id) VALUES ($1)",
		"UPDATE pgexport.export_jobs SET status = 'cancelled' WHERE id = $1",
	} {
		id := s.insert(feedJob)
		gate.waitFor(1)
		s.dba.Exec(t, ending, id)
		gate.open()
		s.waitFor(id, "cancelled")
		s.waitUntilTidy()
		gate.shut()
	}
	s.wantSentOnce(0)

	s.set("yield_after = '100 ms'")
	id := s.insert(feedJob)
	gate.waitFor(1)
	s.dba.Exec(t, "UPDATE orders SET note = 'this waits for the mark' WHERE id = 1")
	gate.open()
	if j := s.waitFor(id, "done"); j.Attempts != 1 || !strings.Contains(s.events(id), "handed_back") {
		t.Errorf("after yielding, the job is %+v", j)
	}
	s.wantSentOnce(100)
}

func TestFeedRetriesADeadlock(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(100)
	// The other party never looks for the deadlock, so the mark is its victim.
	writer, err := s.dba.Super(t).Conn(t).Begin(t.Context())
	must(t, err)
	s.dba.Exec(t, `
		CREATE FUNCTION take_lock() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); PERFORM pg_advisory_xact_lock(2); RETURN NULL; END';
		CREATE TRIGGER take_lock AFTER UPDATE OF exported ON orders EXECUTE FUNCTION take_lock()`)
	_, err = writer.Exec(t.Context(), "SET deadlock_timeout = '1h'; SELECT pg_advisory_xact_lock(2)")
	must(t, err)
	gate := &gate{t, s.dba.Conn(t)}
	gate.shut()
	s.set("yield_after = NULL")
	s.serve()

	id := s.insert(feedJob)
	gate.waitFor(1)
	written := make(chan error)
	go func() {
		_, err := writer.Exec(t.Context(), "UPDATE orders SET note = '' WHERE id = 1; COMMIT")
		written <- err
	}()
	pgtest.Eventually(t, "the writer waits for the mark", func() bool {
		return pgtest.Value[bool](t, s.dba, "SELECT pg_blocking_pids($1) <> '{}'", writer.Conn().PgConn().PID())
	})
	gate.open()
	must(t, <-written)

	if j := s.waitFor(id, "done"); j.Attempts != 2 {
		t.Errorf("the job is %+v", j)
	}
	s.wantSentOnce(100)
}

func TestFeedMarksNothingOnADemotedPrimary(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(100)
	// Fences only the session that marks, so that the queue does not notice first.
	s.dba.Exec(t, `
		CREATE FUNCTION fence() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN SET default_transaction_read_only = on; RETURN NULL; END';
		CREATE TRIGGER fence AFTER UPDATE ON orders EXECUTE FUNCTION fence()`)
	s.serve()

	s.export(`{"report": "feed", "filters": {"id": 1}}`)
	if j := s.waitFor(s.insert(feedJob), "done"); j.Attempts != 2 {
		t.Errorf("want a second attempt, on a new connection, got %+v", j)
	}
	s.wantSentOnce(100)
}

func TestFeedFileWaitsToBeAcknowledged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(100)
	s.set("retention = '1 ms'")
	p := s.serve("--lease", "4s")
	const age = `pgexport_oldest_unacknowledged_seconds{report="feed"}`
	p.waitForMetric(age, 0)

	id := s.waitFor(s.insert(`{"report": "feed", "max_attempts": 100}`), "done").ID
	s.waitFor(s.insert(`{"report": "all_orders"}`), "expired")
	s.file(s.job(id))
	if p.metric(age) <= 0 {
		t.Error("the metric does not show the file")
	}

	s.app.Exec(t, "SELECT pgexport.acknowledge($1)", id)
	p.waitForMetric(age, 0)
	s.waitFor(id, "expired")
	if pgtest.Value[bool](t, s.app, "SELECT pgexport.retry($1)", id) {
		t.Error("a job that marked was queued again")
	}
}

func TestCheckMarksTriesEachAsTheDaemon(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(10)
	s.dba.Exec(t, `
		CREATE PROCEDURE mark_batch() LANGUAGE plpgsql AS 'BEGIN `+markOrders+`; END';
		CREATE VIEW secret AS TABLE unsent; REVOKE ALL ON secret FROM `+s.exporter.User)
	cases := []struct{ source, markSQL, runAs, want string }{
		{"unsent", markOrders, "", ""},
		{"unsent", "CALL mark_batch()", "", ""},
		{"unsent", markOrders + " AND b.total > 0", "", "column b.total does not exist"},
		{"unsent", strings.Replace(markOrders, "exported = true", "note = ''", 1), "", "permission denied for table orders"},
		{"unsent", markOrders, s.app.User, "permission denied to set role"},
		{"secret", markOrders, "", "permission denied for view secret"},
	}
	for i, c := range cases {
		s.dba.Exec(t, `
			INSERT INTO pgexport.export_reports (name, source, key_columns, mark_sql, run_as)
			VALUES ($1, $2, '{id}', $3, nullif($4, ''))`, fmt.Sprint(i), c.source, c.markSQL, c.runAs)
	}

	config, err := pgxpool.ParseConfig(s.exporter.URL)
	must(t, err)
	checks, err := daemon.CheckMarks(t.Context(), config)
	must(t, err)
	checks = slices.DeleteFunc(checks, func(c daemon.MarkCheck) bool { return c.Report == "feed" })
	for i, c := range cases {
		if err := checks[i].Err; (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
	if s.markedRows() != 0 {
		t.Error("checking marked rows")
	}
}
