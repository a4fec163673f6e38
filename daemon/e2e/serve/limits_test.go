package serve

import (
	"fmt"
	"slices"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func expectWaitingFor(s *rig.Site, id, reason string) {
	s.T.Helper()
	if got := pgtest.Value[string](s.T, s.App, "SELECT coalesce(pgexport.waiting_for($1), 'nothing')", id); got != reason {
		s.T.Errorf("the job is waiting for %s, want %s", got, reason)
	}
}

func TestLimitsAreExactAcrossDaemons(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(20)
	gate := s.GatedOrders(10)
	s.Set("max_running = 5, max_running_per_tenant = 2, small_rows = 0")
	// A claim that took the role's isolation would count the running jobs too early.
	s.Exporter.Exec(t, "ALTER ROLE CURRENT_USER SET default_transaction_isolation = 'repeatable read'")
	for range 3 {
		s.Serve("--workers=3")
	}

	s.InsertMany(30, "gated", "a")
	gate.WaitFor(2)
	expectWaitingFor(s, s.Insert(`{"report": "gated", "tenant_id": "a"}`), "tenant_limit")
	for _, tenant := range []string{"b", "c", "d"} {
		s.InsertMany(30, "gated", tenant)
	}
	gate.WaitFor(5)
	expectWaitingFor(s, s.Insert(`{"report": "gated", "tenant_id": "e"}`), "capacity")
	gate.Open()
	s.WaitUntilAllDone()

	if got, want := s.Peaks(), (rig.Peaks{All: 5, Tenant: 2, Job: 1}); got != want {
		t.Errorf("the most that ran at once is %+v, want %+v", got, want)
	}
	if pgtest.Value[int](t, s.App, "SELECT count(DISTINCT worker) FROM pgexport.export_jobs") < 2 {
		t.Error("one daemon ran everything")
	}
	s.WaitUntilTidy()
}

func TestABacklogDelaysNoOtherTenant(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(10)
	s.Set("small_rows = 0")
	s.InsertMany(6, "all_orders", "a")
	s.InsertMany(2, "all_orders", "b")
	s.InsertMany(1, "all_orders", "c")
	s.Insert(`{"report": "all_orders", "tenant_id": "urgent", "priority": 1}`)

	s.Serve("--workers=1")
	s.WaitUntilAllDone()

	order := pgtest.Value[string](t, s.App, "SELECT string_agg(tenant_id, ' ' ORDER BY started_at) FROM pgexport.export_jobs")
	if want := "urgent a b c a b a a a a"; order != want {
		t.Errorf("the tenants ran in the order %q, want %q", order, want)
	}
	if got := s.Peaks().All; got != 1 {
		t.Errorf("%d jobs ran at once on one worker", got)
	}
}

func TestPausingStartsNothingAndStopsNothing(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	d.Serve()
	running := d.MidExport()

	d.Set("paused = true")
	held := d.Insert(rig.UngatedRequest)
	d.WaitForHeartbeats(running, 2)
	expectWaitingFor(d.Site, held, "paused")

	d.DBA.Exec(t, "UPDATE pgexport.export_reports SET paused = true WHERE name = 'all_orders'")
	d.Set("paused = false")
	d.Export(`{"report": "orders", "tenant_id": "42"}`)
	expectWaitingFor(d.Site, held, "paused")

	d.DBA.Exec(t, "UPDATE pgexport.export_reports SET paused = false")
	d.Gate.Open()
	d.ExpectFile(held, "done")
	d.ExpectFile(running, "done")
}

func TestAJobStartsAtItsRunAt(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(10)
	s.Serve()

	s.App.Exec(t, "INSERT INTO pgexport.export_jobs (report, run_at) VALUES ('all_orders', now() + '1500 ms')")
	s.WaitUntilAllDone()
	if pgtest.Value[bool](t, s.App, "SELECT started_at < run_at FROM pgexport.export_jobs") {
		t.Error("the job started early")
	}
}

// fillWorkers starts a daemon, and holds all that it and tenant 42 may run at the gate.
func fillWorkers(d *rig.Drill) {
	d.T.Helper()
	d.Set("small_rows = 100, max_running = 2, max_running_per_tenant = 2")
	d.Serve("--workers=2", "--parallel=1")
	d.InsertMany(3, "gated", "42")
	d.Gate.WaitFor(2)
}

func lanes(s *rig.Site, id string) []string {
	s.T.Helper()
	return pgtest.Value[[]string](s.T, s.App,
		"SELECT ARRAY(SELECT detail ->> 'lane' FROM pgexport.export_events WHERE job_id = $1 AND kind = 'started' ORDER BY id)", id)
}

func TestASmallJobPassesLargeOnes(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	fillWorkers(d)

	for rows := range 5 {
		id := d.Insert(fmt.Sprintf(`{"report": "orders", "tenant_id": "42", "filters": {"id": {"lte": %d}}}`, 5*rows))
		if j := d.WaitFor(id, "done"); j.RowsDone != int64(2*rows) || !slices.Equal(lanes(d.Site, id), []string{"small"}) {
			t.Errorf("the job ran in the lanes %v, and ended as %+v", lanes(d.Site, id), j)
		}
	}

	d.Gate.Open()
	d.WaitUntilAllDone()
	if got := d.Peaks().All; got != 2 {
		t.Errorf("%d jobs ran at once in the regular lane", got)
	}
}

func TestAJobThatIsNotSmallLeavesTheLaneAtNoCost(t *testing.T) {
	t.Parallel()
	for name, source := range map[string]string{"large": "orders", "slow": "gated WHERE id = 5000"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := rig.NewDrill(t)
			d.DBA.Exec(t, `
				CREATE FUNCTION liar() RETURNS SETOF gated LANGUAGE plpgsql STABLE ROWS 1
				AS 'BEGIN RETURN QUERY SELECT * FROM `+source+`; END';
				INSERT INTO pgexport.export_reports (name, source, key_columns) VALUES ('liar', 'liar', '{id}')`)
			fillWorkers(d)

			id := d.Insert(`{"report": "liar", "options": {"profile": "data"}, "max_attempts": 1}`)
			d.WaitForStory(id, "left_small_lane")
			expectWaitingFor(d.Site, id, "capacity")
			d.Gate.WaitFor(2)
			d.Gate.Open()

			d.Want = d.CopyOut("SELECT * FROM liar() ORDER BY id")
			d.ExpectFile(id, "left_small_lane done")
			if lanes := lanes(d.Site, id); !slices.Equal(lanes, []string{"small", "regular"}) {
				t.Errorf("the job ran in the lanes %v", lanes)
			}
		})
	}
}
