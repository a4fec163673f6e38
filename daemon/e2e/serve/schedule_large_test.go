//go:build large

package serve

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func TestLargeManySchedulesDueAtOnceLetAClickGoFirst(t *testing.T) {
	const schedules, tenants, daemons, workers = 10_000, 200, 2, 4
	s := rig.NewSite(t)
	s.LoadOrders(1000)
	s.App.Exec(t, `
		SELECT pgexport.schedule(jsonb_build_object('report', 'orders', 'tenant_id', 100 + n, 'requested_by', 'ann',
			'filters', '{"created_at": {"within": "last_week"}}'::jsonb), '0 0 29 2 *', 'Europe/Berlin')
		FROM generate_series(0, $1::int - 1) AS n`, tenants)
	// The rest are copies, made with no trigger, since checking each would take as long as firing it.
	s.DBA.Super(t).Exec(t, fmt.Sprintf(`
		SET LOCAL session_replication_role = replica;
		INSERT INTO pgexport.export_schedules (name, cron, time_zone, job, by_application, counts_from, made_in)
		SELECT gen_random_uuid(), cron, time_zone, job, by_application, counts_from, made_in FROM pgexport.export_schedules, generate_series(2, %d);
		UPDATE pgexport.export_schedules SET next_run_at = now()`, schedules/tenants))
	began := time.Now()
	for range daemons {
		s.Serve("--workers", strconv.Itoa(workers))
	}

	for fired := 1000; fired <= schedules; fired += 1000 {
		pgtest.Eventually(t, "more schedules have fired", func() bool {
			time.Sleep(200 * time.Millisecond) // counting is work too
			return scheduledJobs(s, "true") >= fired
		})
		click := s.WaitFor(s.Insert(`{"report": "orders", "tenant_id": "100", "requested_by": "ann"}`), "done")

		// Only claims that were under way when it was inserted may come before it.
		var waited time.Duration
		var overtakers int
		rig.Must(t, s.App.Pool.QueryRow(t.Context(), `
			SELECT started_at - created_at, (SELECT count(*) FROM pgexport.export_jobs WHERE started_at > c.created_at AND started_at < c.started_at)
			FROM pgexport.export_jobs c WHERE id = $1`, click.ID).Scan(&waited, &overtakers))
		t.Logf("%d fired after %v; a click waited %v, while %d jobs started", fired, time.Since(began).Round(time.Second), waited, overtakers)
		if overtakers > 4*daemons*workers {
			t.Errorf("%d jobs started before the click", overtakers)
		}
	}

	rig.WaitUntilTrue(t, s.App, "SELECT every(next_run_at > now() AND last_error IS NULL) FROM pgexport.export_schedules")
	if !pgtest.Value[bool](t, s.App, `
		SELECT count(*) = $1 AND count(DISTINCT schedule) = $1 AND every(status <> 'failed' AND scheduled_for IS NOT NULL)
		FROM pgexport.export_jobs WHERE schedule IS NOT NULL`, schedules) {
		t.Errorf("%d schedules gave %d jobs, of which %d failed", schedules, scheduledJobs(s, "true"), scheduledJobs(s, "status = 'failed'"))
	}
}
