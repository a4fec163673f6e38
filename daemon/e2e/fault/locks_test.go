package fault

import (
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func TestAnApplicationsOpenTransactionHoldsUpNothing(t *testing.T) {
	t.Parallel()
	for name, sql := range map[string]string{
		"cancel":  "SELECT pgexport.cancel($1)",
		"enqueue": "SELECT 1 / (pgexport.enqueue('" + rig.GatedRequest + "') = $1)::integer",
		"link":    "SELECT pgexport.download_url($1)",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := rig.NewDrill(t)
			daemon := d.Serve()
			id := d.MidExport()

			tx := rig.HoldOpen(t, d.App, sql, id)
			d.WaitForHeartbeats(id, 2)
			d.WaitFor(d.Insert(rig.UngatedRequest), "done")
			d.Gate.Open()
			d.ExpectFile(id, "done")

			rig.Must(t, tx.Commit(t.Context()))
			d.ExpectService(daemon)
			d.ExpectFile(id, "done")
		})
	}
}

func TestACancelTakesEffectWhenItCommits(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	d.Serve()
	id := d.MidExport()

	tx := rig.HoldOpen(t, d.App, "SELECT pgexport.cancel($1)", id)
	d.WaitForHeartbeats(id, 1)
	rig.Must(t, tx.Commit(t.Context()))

	d.WaitFor(id, "cancelled")
	d.WaitUntilTidy()
}

func TestAJobWithAnUncommittedLinkIsClaimed(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	id := d.Insert(rig.UngatedRequest)
	rig.HoldOpen(t, d.App, "SELECT pgexport.download_url($1)", id)

	d.Serve()
	d.ExpectFile(id, "done")
}

// More rows are locked than the daemon has connections to record outcomes on.
func TestRowsThatADBAHasLockedHoldUpNoOtherJob(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	d.Set("max_running = NULL")
	daemon := d.Serve("--workers=10", "--parallel=1")
	var locked []string
	for range 8 {
		locked = append(locked, d.Insert(rig.GatedRequest))
	}
	d.Gate.WaitFor(8)

	tx := rig.HoldOpen(t, d.DBA, "UPDATE pgexport.export_jobs SET priority = 1")
	d.Gate.Open()
	d.Gate.WaitFor(0)
	for range 3 {
		id := d.Insert(rig.UngatedRequest)
		d.WaitFor(id, "done")
		d.ExpectStory(id, "done")
	}

	rig.Must(t, tx.Rollback(t.Context()))
	for _, id := range locked {
		d.ExpectFile(id, "(worker_lost )?done")
	}
	d.ExpectService(daemon)
}

// rewriteOrders gives the table a new file, and leaves its columns and rows as they were.
const rewriteOrders = "ALTER TABLE orders ADD COLUMN noise float8 DEFAULT random(); ALTER TABLE orders DROP COLUMN noise"

func TestAnExportYieldsToAMigration(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	d.Set("yield_after = '300 ms'")
	daemon := d.Serve()
	id := d.Insert(`{"report": "gated", "options": {"profile": "data"}, "max_attempts": 1}`)
	d.Gate.WaitFor(1)

	rig.InBackground(t, d.DBA, rewriteOrders)()
	d.Gate.Open()

	d.ExpectFile(id, "yield done")
	d.ExpectService(daemon)
}

func TestAMigrationWaitsForAnExportThatNeverYields(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	d.Set("yield_after = NULL")
	d.Serve()
	first := d.MidExport()

	migrated := rig.InBackground(t, d.DBA, rewriteOrders)
	const waiting = "SELECT count(*) = $1 FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE datname = current_database() AND locktype = 'relation' AND NOT granted"
	rig.WaitUntilTrue(t, d.DBA, waiting, 1)
	second := d.Insert(rig.UngatedRequest) // waits behind the rewrite, and must not find the table empty
	rig.WaitUntilTrue(t, d.DBA, waiting, 2)
	d.WaitForHeartbeats(first, 2)
	d.Gate.Open()
	migrated()

	d.ExpectFile(first, "done")
	d.ExpectFile(second, "done")
}

func TestAMigrationThatRenamesAColumnBreaksTheJobCleanly(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	d.Set("yield_after = '300 ms'")
	daemon := d.Serve()
	id := d.MidExport()

	rig.InBackground(t, d.DBA, "ALTER TABLE orders ADD COLUMN added text; ALTER VIEW gated RENAME note TO remark")()

	d.WaitFor(id, "failed")
	d.ExpectStory(id, "yield report_broken failed")
	if !pgtest.Value[bool](t, d.App, "SELECT count(*) = 1 FROM pgexport.check_reports()") {
		t.Error("check_reports does not name the one broken report")
	}
	d.ExpectService(daemon)
}

func TestAnExportDoesNotYieldToAConcurrentIndexBuild(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(1000)
	gate := s.GatedOrders(500)
	s.Set("yield_after = '0'")
	s.Serve()
	id := s.Insert(`{"report": "gated"}`)
	gate.WaitFor(1)

	built := rig.InBackground(t, s.DBA, "CREATE INDEX CONCURRENTLY ON orders (status)")
	pgtest.Eventually(t, "the build has waited through several heartbeats", func() bool {
		return pgtest.Value[bool](t, s.DBA, `
			SELECT count(*) > 0 FROM pg_locks l JOIN pg_stat_activity a USING (pid), pgexport.export_jobs
			WHERE datname = current_database() AND locktype = 'virtualxid' AND waitstart < heartbeat_at - interval '2 seconds'`)
	})
	gate.Open()
	built()
	if got := s.Events(s.WaitFor(id, "done").ID); got != "queued started finished" {
		t.Errorf("the events are %q", got)
	}
}
