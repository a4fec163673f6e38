package e2e

import (
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

func (s *site) scheduledJobs(condition string) int {
	s.t.Helper()
	return pgtest.Value[int](s.t, s.app, "SELECT count(*) FROM pgexport.export_jobs WHERE schedule IS NOT NULL AND "+condition)
}

func TestScheduleFiresOnceAmongThreeDaemons(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.set("paused = true")
	s.dba.Exec(t, `
		INSERT INTO pgexport.export_schedules (name, cron, job)
		SELECT n, '0 0 29 2 *', '{"query": "SELECT 1"}' FROM generate_series(1, 30) AS n`)
	daemons := []*process{s.serve(), s.serve(), s.serve()}

	// All three read the same due schedules, and then stand at the first that each could take.
	s.dba.Exec(t, `
		CREATE FUNCTION pass_gate() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
		CREATE TRIGGER gate AFTER INSERT ON pgexport.export_jobs EXECUTE FUNCTION public.pass_gate()`)
	gate := &gate{t, s.dba.Conn(t)}
	gate.shut()
	s.dba.Exec(t, "UPDATE pgexport.export_schedules SET next_run_at = now()")
	gate.waitFor(3)
	gate.open()

	pgtest.Eventually(t, "every schedule has moved on", func() bool {
		return pgtest.Value[bool](t, s.app, "SELECT bool_and(next_run_at > now()) FROM pgexport.export_schedules")
	})
	for _, p := range daemons {
		p.stop()
	}
	if !pgtest.Value[bool](t, s.app, "SELECT count(*) = 30 AND count(DISTINCT schedule) = 30 FROM pgexport.export_jobs") {
		t.Errorf("30 schedules gave %d jobs", s.scheduledJobs("true"))
	}
}

func TestScheduleMissedTimesGiveOneJobUnderServeOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.dba.Exec(t, `
		INSERT INTO pgexport.export_schedules (name, cron, time_zone, job)
		SELECT name, '@yearly', 'Pacific/Auckland', '{"query": "SELECT 1", "file_name": "{date}"}'
		FROM unnest('{missed,never seen,not due}'::text[]) AS name;
		UPDATE pgexport.export_schedules SET next_run_at = '2020-01-01 Pacific/Auckland' WHERE name = 'missed';
		UPDATE pgexport.export_schedules SET counts_from = '2020-06-01' WHERE name = 'never seen'`)

	for range 2 {
		if result := pgexport(t, s.environment(), "serve", "--once"); result.code != 0 {
			t.Fatal(result.stderr)
		}
	}
	const thisYear = "date_trunc('year', now() AT TIME ZONE 'Pacific/Auckland')"
	if s.scheduledJobs("true") != 2 || s.scheduledJobs("schedule <> 'not due' AND status = 'done' AND file_name = "+thisYear+"::date::text") != 2 {
		t.Errorf("the jobs are\n%s", s.app.Psql(t, "-c", "SELECT schedule, status, file_name FROM pgexport.export_jobs"))
	}
	if !pgtest.Value[bool](t, s.app, `
		SELECT every(next_run_at AT TIME ZONE time_zone IS NOT DISTINCT FROM `+thisYear+` + '1 year') FROM pgexport.export_schedules`) {
		t.Error("next_run_at is not the next New Year")
	}
}

func TestScheduleThatFailsSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(10)
	s.dba.Exec(t, `
		INSERT INTO pgexport.export_schedules (name, cron, job, next_run_at)
		VALUES ('refused', '0 0 29 2 *', '{"report": "all_orders"}', now()), ('failed', '0 0 29 2 *', '{"query": "SELECT 1 / 0"}', now());
		DELETE FROM pgexport.export_reports WHERE name = 'all_orders'`)
	p := s.serve()

	p.waitForMetric("pgexport_failing_schedules", 2)
	lastError := pgtest.Value[string](t, s.app, "SELECT last_error FROM pgexport.export_schedules WHERE name = 'refused'")
	if !strings.Contains(lastError, `unknown report "all_orders"`) {
		t.Errorf("last_error is %q", lastError)
	}

	// The refused one is still due, so the repair is all that it needs.
	s.dba.Exec(t, `
		UPDATE pgexport.export_schedules SET job = '{"report": "orders", "tenant_id": 42}';
		UPDATE pgexport.export_schedules SET next_run_at = now() WHERE name = 'failed'`)
	pgtest.Eventually(t, "both have exported", func() bool { return s.scheduledJobs("status = 'done'") == 2 })
	p.waitForMetric("pgexport_failing_schedules", 0)
}
