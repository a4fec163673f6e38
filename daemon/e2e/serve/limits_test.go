package e2e

import (
	"fmt"
	"slices"
	"testing"

	"pgexport/sql/pgtest"
)

// peaks are the most attempts that ever ran at once in the regular lane.
type peaks struct {
	All    int `json:"all"`
	Tenant int `json:"tenant"`
	Job    int `json:"job"` // in either lane
}

// peaks replays the audit trail, so no moment is missed. The ids order it: a
// claim that could see that an attempt had ended has a later id than that end.
func (s *site) peaks() peaks {
	s.t.Helper()
	return pgtest.Value[peaks](s.t, s.app, `
		WITH event AS (
			SELECT e.id, job_id, tenant_id, kind, detail ->> 'lane' AS lane,
			       lag(kind) OVER job AS previous_kind, lag(detail ->> 'lane') OVER job AS previous_lane
			FROM pgexport.export_events e JOIN pgexport.export_jobs j ON j.id = e.job_id
			WHERE kind IN ('started', 'attempt_failed', 'handed_back', 'finished')
			WINDOW job AS (PARTITION BY job_id ORDER BY e.id)
		), step AS (
			SELECT id, job_id, tenant_id, coalesce(lane, previous_lane) = 'regular' AS regular,
			       CASE kind WHEN 'started' THEN 1 ELSE -1 END AS change
			FROM event WHERE 'started' IN (kind, previous_kind)
		), running AS (
			SELECT sum(change) FILTER (WHERE regular) OVER (ORDER BY id) AS in_all,
			       sum(change) FILTER (WHERE regular AND tenant_id IS NOT NULL) OVER (PARTITION BY tenant_id ORDER BY id) AS of_tenant,
			       sum(change) OVER (PARTITION BY job_id ORDER BY id) AS of_job
			FROM step
		)
		SELECT jsonb_build_object('all', max(in_all), 'tenant', max(of_tenant), 'job', max(of_job)) FROM running`)
}

// insertMany queues n jobs of one report and tenant.
func (s *site) insertMany(n int, report, tenant string) {
	s.t.Helper()
	s.app.Exec(s.t, "INSERT INTO pgexport.export_jobs (report, tenant_id) SELECT $2, $3 FROM generate_series(1, $1)", n, report, tenant)
}

func (s *site) waitUntilAllDone() {
	s.t.Helper()
	waitUntilTrue(s.t, s.app, "SELECT bool_and(status = 'done') FROM pgexport.export_jobs")
}

func (s *site) expectWaitingFor(id, reason string) {
	s.t.Helper()
	if got := pgtest.Value[string](s.t, s.app, "SELECT coalesce(pgexport.waiting_for($1), 'nothing')", id); got != reason {
		s.t.Errorf("the job is waiting for %s, want %s", got, reason)
	}
}

func TestLimitsAreExactAcrossDaemons(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(20)
	gate := s.gatedOrders(10)
	s.set("max_running = 5, max_running_per_tenant = 2, small_rows = 0")
	// A claim that took the role's isolation would count the running jobs too early.
	s.exporter.Exec(t, "ALTER ROLE CURRENT_USER SET default_transaction_isolation = 'repeatable read'")
	for range 3 {
		s.serve("--workers=3")
	}

	s.insertMany(30, "gated", "a")
	gate.waitFor(2)
	s.expectWaitingFor(s.insert(`{"report": "gated", "tenant_id": "a"}`), "tenant_limit")
	for _, tenant := range []string{"b", "c", "d"} {
		s.insertMany(30, "gated", tenant)
	}
	gate.waitFor(5)
	s.expectWaitingFor(s.insert(`{"report": "gated", "tenant_id": "e"}`), "capacity")
	gate.open()
	s.waitUntilAllDone()

	if got, want := s.peaks(), (peaks{All: 5, Tenant: 2, Job: 1}); got != want {
		t.Errorf("the most that ran at once is %+v, want %+v", got, want)
	}
	if pgtest.Value[int](t, s.app, "SELECT count(DISTINCT worker) FROM pgexport.export_jobs") < 2 {
		t.Error("one daemon ran everything")
	}
	s.waitUntilTidy()
}

func TestABacklogDelaysNoOtherTenant(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(10)
	s.set("small_rows = 0")
	s.insertMany(6, "all_orders", "a")
	s.insertMany(2, "all_orders", "b")
	s.insertMany(1, "all_orders", "c")
	s.insert(`{"report": "all_orders", "tenant_id": "urgent", "priority": 1}`)

	s.serve("--workers=1")
	s.waitUntilAllDone()

	order := pgtest.Value[string](t, s.app, "SELECT string_agg(tenant_id, ' ' ORDER BY started_at) FROM pgexport.export_jobs")
	if want := "urgent a b c a b a a a a"; order != want {
		t.Errorf("the tenants ran in the order %q, want %q", order, want)
	}
	if got := s.peaks().All; got != 1 {
		t.Errorf("%d jobs ran at once on one worker", got)
	}
}

func TestPausingStartsNothingAndStopsNothing(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.serve()
	running := d.midExport()

	d.set("paused = true")
	held := d.insert(ungatedRequest)
	d.waitForHeartbeats(running, 2)
	d.expectWaitingFor(held, "paused")

	d.dba.Exec(t, "UPDATE pgexport.export_reports SET paused = true WHERE name = 'all_orders'")
	d.set("paused = false")
	d.export(`{"report": "orders", "tenant_id": "42"}`)
	d.expectWaitingFor(held, "paused")

	d.dba.Exec(t, "UPDATE pgexport.export_reports SET paused = false")
	d.gate.open()
	d.expectFile(held, "done")
	d.expectFile(running, "done")
}

func TestAJobStartsAtItsRunAt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(10)
	s.serve()

	s.app.Exec(t, "INSERT INTO pgexport.export_jobs (report, run_at) VALUES ('all_orders', now() + '1500 ms')")
	s.waitUntilAllDone()
	if pgtest.Value[bool](t, s.app, "SELECT started_at < run_at FROM pgexport.export_jobs") {
		t.Error("the job started early")
	}
}

// fillWorkers starts a daemon, and holds all that it and tenant 42 may run at the gate.
func (d *drill) fillWorkers() {
	d.t.Helper()
	d.set("small_rows = 100, max_running = 2, max_running_per_tenant = 2")
	d.serve("--workers=2", "--parallel=1")
	d.insertMany(3, "gated", "42")
	d.gate.waitFor(2)
}

func (s *site) lanes(id string) []string {
	s.t.Helper()
	return pgtest.Value[[]string](s.t, s.app,
		"SELECT ARRAY(SELECT detail ->> 'lane' FROM pgexport.export_events WHERE job_id = $1 AND kind = 'started' ORDER BY id)", id)
}

func TestASmallJobPassesLargeOnes(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.fillWorkers()

	for rows := range 5 {
		id := d.insert(fmt.Sprintf(`{"report": "orders", "tenant_id": "42", "filters": {"id": {"lte": %d}}}`, 5*rows))
		if j := d.waitFor(id, "done"); j.RowsDone != int64(2*rows) || !slices.Equal(d.lanes(id), []string{"small"}) {
			t.Errorf("the job ran in the lanes %v, and ended as %+v", d.lanes(id), j)
		}
	}

	d.gate.open()
	d.waitUntilAllDone()
	if got := d.peaks().All; got != 2 {
		t.Errorf("%d jobs ran at once in the regular lane", got)
	}
}

func TestAJobThatIsNotSmallLeavesTheLaneAtNoCost(t *testing.T) {
	t.Parallel()
	for name, source := range map[string]string{"large": "orders", "slow": "gated WHERE id = 5000"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDrill(t)
			d.dba.Exec(t, `
				CREATE FUNCTION liar() RETURNS SETOF gated LANGUAGE plpgsql STABLE ROWS 1
				AS 'BEGIN RETURN QUERY SELECT * FROM `+source+`; END';
				INSERT INTO pgexport.export_reports (name, source, key_columns) VALUES ('liar', 'liar', '{id}')`)
			d.fillWorkers()

			id := d.insert(`{"report": "liar", "options": {"profile": "data"}, "max_attempts": 1}`)
			d.waitForStory(id, "left_small_lane")
			d.expectWaitingFor(id, "capacity")
			d.gate.waitFor(2)
			d.gate.open()

			d.want = d.copyOut("SELECT * FROM liar() ORDER BY id")
			d.expectFile(id, "left_small_lane done")
			if lanes := d.lanes(id); !slices.Equal(lanes, []string{"small", "regular"}) {
				t.Errorf("the job ran in the lanes %v", lanes)
			}
		})
	}
}
