package e2e

import (
	"bytes"
	"net/http"
	"os"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

func TestInsertGivesAFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(20_000)
	daemon := s.serve("--file-mode", "640")

	j := s.waitFor(s.insert(`{"report": "orders", "tenant_id": "42", "options": {"profile": "data"}}`), "done")

	want := s.dba.Psql(t, "-c", "SET TimeZone = UTC", "-c", "COPY (SELECT * FROM orders WHERE tenant_id = 42 ORDER BY id) TO STDOUT (FORMAT csv, HEADER)")
	if !bytes.Equal(s.file(j), want) {
		t.Error("the file differs from psql's COPY")
	}
	if j.RowsDone != 8000 || j.Attempts != 1 || j.Worker != daemon.Worker || j.AsOf.IsZero() {
		t.Errorf("the row is %+v", j)
	}
	if got := s.events(j.ID); got != "queued started finished" {
		t.Errorf("the events are %q", got)
	}
	info, err := os.Stat(s.stored()[0])
	must(t, err)
	if info.Mode() != 0o640 {
		t.Errorf("the file's mode is %v", info.Mode())
	}
	s.waitUntilTidy()
	daemon.stop()
}

func TestProgressShowsInTheRowAndTheViews(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(20_000)
	gate := s.gatedOrders(15_000)
	daemon := s.serve("--parallel", "1")

	id := s.insert(`{"report": "gated"}`)
	gate.waitFor(1)
	pgtest.Eventually(t, "export_running shows the job's progress", func() bool {
		return pgtest.Value[bool](t, s.app, `
			SELECT count(*) = 1 FROM pgexport.export_running
			WHERE id = $1 AND rows_done BETWEEN 1 AND 14999 AND rows_estimated > 0 AND rows_per_second > 0
			  AND snapshot_age > '0' AND backend_pids <@ ARRAY(SELECT pid FROM pg_locks WHERE NOT granted)`, id)
	})
	if !pgtest.Value[bool](t, s.app, "SELECT name = $1 AND running = 1 FROM pgexport.export_daemons", daemon.Worker) {
		t.Error("export_daemons does not show the daemon at work")
	}
	if daemon.metric("pgexport_workers_busy") != 1 || daemon.metric("pgexport_snapshot_age_seconds") <= 0 {
		t.Error("the daemon's gauges do not show the job")
	}

	gate.open()
	s.waitFor(id, "done")
	daemon.stop()
	if pgtest.Value[int](t, s.app, "SELECT count(*) FROM pgexport.export_daemons") != 0 {
		t.Error("export_daemons shows a daemon that has stopped")
	}
}

func TestMetricsCountJobs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(1000)
	s.dba.Exec(t, "UPDATE pgexport.export_reports SET max_rows = 10 WHERE name = 'orders'")
	daemon := s.serve()

	done := s.waitFor(s.insert(`{"report": "all_orders"}`), "done")
	s.waitFor(s.insert(`{"report": "orders", "tenant_id": "42"}`), "failed")
	s.set("paused = true")
	s.insert(`{"report": "orders", "tenant_id": "42"}`)

	for series, want := range map[string]float64{
		`jobs{report="all_orders",status="done"}`:                                         1,
		`jobs{report="all_orders",status="queued"}`:                                       0,
		`jobs{report="orders",status="queued"}`:                                           1,
		`jobs{report="orders",status="failed"}`:                                           1,
		`jobs_finished_total{error_code="",report="all_orders",status="done"}`:            1,
		`jobs_finished_total{error_code="too_many_rows",report="orders",status="failed"}`: 1,
		`rows_total{report="all_orders"}`:                                                 1000,
		`bytes_total{report="all_orders"}`:                                                float64(done.BytesDone),
		`queue_wait_seconds_count{report="all_orders"}`:                                   1,
		`run_seconds_count{format="csv",report="all_orders"}`:                             1,
		`stored_bytes`: float64(done.BytesDone),
		`stale_jobs`:   0, `overdue_files`: 0, `pending_notices`: 0, `reaped_total`: 0, `paused`: 1,
		`workers`: 4, `workers_busy`: 0, `listener_up`: 1, `database_up`: 1,
	} {
		daemon.waitForMetric("pgexport_"+series, want)
	}
	if daemon.metric("pgexport_oldest_queued_seconds") <= 0 {
		t.Error("the queued job has no age")
	}
	for _, path := range []string{"/healthz", "/readyz"} {
		if status, body := daemon.admin(path); status != http.StatusOK {
			t.Errorf("%s answers %d %s", path, status, body)
		}
	}
}

func TestLogsQuoteNoRow(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(10)
	s.dba.Exec(t, `
		CREATE VIEW broken AS SELECT email::integer FROM orders;
		INSERT INTO pgexport.export_reports (name, source) VALUES ('broken', 'broken')`)
	daemon := s.serve("--log-level", "debug")

	j := s.waitFor(s.insert(`{"report": "broken"}`), "failed")
	daemon.waitForLog("attempt failed")
	if !strings.Contains(j.Error, "@example.com") || strings.Contains(daemon.log(), "@example.com") {
		t.Errorf("want the value in the row and not in the log; the row has %q", j.Error)
	}
}

func TestServeOnceEmptiesTheQueue(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(1000)
	for range 12 {
		s.insert(`{"report": "orders", "tenant_id": "42"}`)
	}
	tomorrow := s.insert(`{"report": "all_orders", "run_at": "2999-01-01"}`)

	if got := pgexport(t, s.environment(), "serve", "--once"); got.code != 0 {
		t.Fatalf("serve --once: %+v", got)
	}
	if done := pgtest.Value[int](t, s.app, "SELECT count(*) FROM pgexport.export_jobs WHERE status = 'done'"); done != 12 {
		t.Errorf("%d jobs are done, want 12", done)
	}
	if j := s.job(tomorrow); j.Status != "queued" {
		t.Errorf("the job that is not due is %s", j.Status)
	}
}

func TestServeNamesWhatStopsItFromStarting(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	older := newSite(t)
	older.dba.Exec(t, `CREATE OR REPLACE FUNCTION pgexport.schema_version(OUT version integer, OUT checksum text)
		LANGUAGE sql AS $$ SELECT 0, '' $$`)

	for want, flags := range map[string][]string{
		"no pgexport schema: run `pgexport migrate`": {"--database-url", pgtest.Empty(t).URL},
		"the schema is at version 0":                 {"--database-url", older.exporter.URL},
		"grant_access(role, level)":                  {"--database-url", s.dba.Role(t, "stranger").URL},
		"grant_access(role, 'daemon')":               {"--database-url", s.app.URL},
		"--source-url: ":                             {"--source-url", "postgres://u:secret@127.0.0.1:port/db"},
		"--workers must be at least 1":               {"--workers", "0"},
		"such as 0640":                               {"--file-mode", "rw"},
	} {
		got := pgexport(t, s.environment(), append([]string{"serve"}, flags...)...)
		if got.code == 0 || !strings.Contains(got.stderr, want) || strings.Contains(got.stderr, "secret") {
			t.Errorf("serve %v: want %q, got %+v", flags, want, got)
		}
	}
}

func TestServeWorksOnTheNextReleasesSchema(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(100)
	s.dba.Exec(t, `
		ALTER TABLE pgexport.export_jobs ADD COLUMN novelty text;
		CREATE OR REPLACE FUNCTION pgexport.schema_version(OUT version integer, OUT checksum text)
		LANGUAGE sql AS $$ SELECT 1000, 'next' $$`)
	s.serve("--migrate", "--database-url", s.dba.URL)

	s.export(`{"report": "all_orders"}`)
	if version := pgtest.Value[int](t, s.dba, "SELECT version FROM pgexport.schema_version()"); version != 1000 {
		t.Errorf("--migrate took the schema back to version %d", version)
	}
}

func TestMigrateInstallsOrPrints(t *testing.T) {
	t.Parallel()
	direct, byHand := pgtest.Empty(t), pgtest.Empty(t)
	for range 2 {
		if got := pgexport(t, []string{"DATABASE_URL=" + direct.URL}, "migrate"); got.code != 0 {
			t.Fatalf("migrate: %+v", got)
		}
	}
	script := t.TempDir() + "/pgexport.sql"
	must(t, os.WriteFile(script, []byte(pgexport(t, nil, "migrate", "--print").stdout), 0o600))
	byHand.Psql(t, "--file", script)

	const version = "SELECT pgexport.schema_version()::text"
	if a, b := pgtest.Value[string](t, direct, version), pgtest.Value[string](t, byHand, version); a != b {
		t.Errorf("migrate installed %s, and its printed script %s", a, b)
	}
}

func TestTheDaemonTakesSpareThreadsUnlessTold(t *testing.T) {
	t.Parallel()
	const threads = "go_sched_gomaxprocs_threads"
	s := newSite(t)
	s.env = []string{"GOMAXPROCS="}
	if got := s.serve().metric(threads); got < 8 {
		t.Errorf("the daemon has %v threads, want at least 8", got)
	}
	s.env = []string{"GOMAXPROCS=3"}
	if got := s.serve().metric(threads); got != 3 {
		t.Errorf("with GOMAXPROCS=3 the daemon has %v threads", got)
	}
}
