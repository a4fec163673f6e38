package serve

import (
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func scheduledJobs(s *rig.Site, condition string) int {
	s.T.Helper()
	return pgtest.Value[int](s.T, s.App, "SELECT count(*) FROM pgexport.export_jobs WHERE schedule IS NOT NULL AND "+condition)
}

func TestScheduleFiresOnceAmongThreeDaemons(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.Set("paused = true")
	s.DBA.Exec(t, `
		INSERT INTO pgexport.export_schedules (name, cron, job)
		SELECT n, '0 0 29 2 *', '{"query": "SELECT 1"}' FROM generate_series(1, 30) AS n`)
	daemons := []*rig.Process{s.Serve(), s.Serve(), s.Serve()}

	// All three read the same due schedules, and then stand at the first that each could take.
	s.DBA.Exec(t, `
		CREATE FUNCTION pass_gate() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
		CREATE TRIGGER gate AFTER INSERT ON pgexport.export_jobs EXECUTE FUNCTION public.pass_gate()`)
	gate := rig.NewGate(t, s.DBA)
	gate.Shut()
	s.DBA.Exec(t, "UPDATE pgexport.export_schedules SET next_run_at = now()")
	gate.WaitFor(3)
	gate.Open()

	pgtest.Eventually(t, "every schedule has moved on", func() bool {
		return pgtest.Value[bool](t, s.App, "SELECT bool_and(next_run_at > now()) FROM pgexport.export_schedules")
	})
	for _, p := range daemons {
		p.Stop()
	}
	if !pgtest.Value[bool](t, s.App, "SELECT count(*) = 30 AND count(DISTINCT schedule) = 30 FROM pgexport.export_jobs") {
		t.Errorf("30 schedules gave %d jobs", scheduledJobs(s, "true"))
	}
}

func TestScheduleMissedTimesGiveOneJobUnderServeOnce(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.DBA.Exec(t, `
		INSERT INTO pgexport.export_schedules (name, cron, time_zone, job)
		SELECT name, '@yearly', 'Pacific/Auckland', '{"query": "SELECT 1", "file_name": "{date}"}'
		FROM unnest('{missed,never seen,not due}'::text[]) AS name;
		UPDATE pgexport.export_schedules SET next_run_at = '2020-01-01 Pacific/Auckland' WHERE name = 'missed';
		UPDATE pgexport.export_schedules SET counts_from = '2020-06-01' WHERE name = 'never seen'`)

	for range 2 {
		if result := rig.Run(t, s.Environment(), "serve", "--once"); result.Code != 0 {
			t.Fatal(result.Stderr)
		}
	}
	const thisYear = "date_trunc('year', now() AT TIME ZONE 'Pacific/Auckland')"
	if scheduledJobs(s, "true") != 2 || scheduledJobs(s, "schedule <> 'not due' AND status = 'done' AND file_name = "+thisYear+"::date::text") != 2 {
		t.Errorf("the jobs are\n%s", s.App.Psql(t, "-c", "SELECT schedule, status, file_name FROM pgexport.export_jobs"))
	}
	if !pgtest.Value[bool](t, s.App, `
		SELECT every(next_run_at AT TIME ZONE time_zone IS NOT DISTINCT FROM `+thisYear+` + '1 year') FROM pgexport.export_schedules`) {
		t.Error("next_run_at is not the next New Year")
	}
}

func TestScheduleThatFailsSaysSo(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(10)
	s.DBA.Exec(t, `
		INSERT INTO pgexport.export_schedules (name, cron, job, next_run_at)
		VALUES ('refused', '0 0 29 2 *', '{"report": "all_orders"}', now()), ('failed', '0 0 29 2 *', '{"query": "SELECT 1 / 0"}', now());
		DELETE FROM pgexport.export_reports WHERE name = 'all_orders'`)
	p := s.Serve()

	p.WaitForMetric("pgexport_failing_schedules", 2)
	lastError := pgtest.Value[string](t, s.App, "SELECT last_error FROM pgexport.export_schedules WHERE name = 'refused'")
	if !strings.Contains(lastError, `unknown report "all_orders"`) {
		t.Errorf("last_error is %q", lastError)
	}

	// The refused one is still due, so the repair is all that it needs.
	s.DBA.Exec(t, `
		UPDATE pgexport.export_schedules SET job = '{"report": "orders", "tenant_id": 42}';
		UPDATE pgexport.export_schedules SET next_run_at = now() WHERE name = 'failed'`)
	pgtest.Eventually(t, "both have exported", func() bool { return scheduledJobs(s, "status = 'done'") == 2 })
	p.WaitForMetric("pgexport_failing_schedules", 0)
}
