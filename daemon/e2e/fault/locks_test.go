package e2e

import (
	"testing"

	"pgexport/sql/pgtest"
)

func TestAnApplicationsOpenTransactionHoldsUpNothing(t *testing.T) {
	t.Parallel()
	for name, sql := range map[string]string{
		"cancel":  "SELECT pgexport.cancel($1)",
		"enqueue": "SELECT 1 / (pgexport.enqueue('" + gatedRequest + "') = $1)::integer",
		"link":    "SELECT pgexport.download_url($1)",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDrill(t)
			daemon := d.serve()
			id := d.midExport()

			tx := holdOpen(t, d.app, sql, id)
			d.waitForHeartbeats(id, 2)
			d.waitFor(d.insert(ungatedRequest), "done")
			d.gate.open()
			d.expectFile(id, "done")

			must(t, tx.Commit(t.Context()))
			d.expectService(daemon)
			d.expectFile(id, "done")
		})
	}
}

func TestACancelTakesEffectWhenItCommits(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.serve()
	id := d.midExport()

	tx := holdOpen(t, d.app, "SELECT pgexport.cancel($1)", id)
	d.waitForHeartbeats(id, 1)
	must(t, tx.Commit(t.Context()))

	d.waitFor(id, "cancelled")
	d.waitUntilTidy()
}

func TestAJobWithAnUncommittedLinkIsClaimed(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	id := d.insert(ungatedRequest)
	holdOpen(t, d.app, "SELECT pgexport.download_url($1)", id)

	d.serve()
	d.expectFile(id, "done")
}

// More rows are locked than the daemon has connections to record outcomes on.
func TestRowsThatADBAHasLockedHoldUpNoOtherJob(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.set("max_running = NULL")
	daemon := d.serve("--workers=10", "--parallel=1")
	var locked []string
	for range 8 {
		locked = append(locked, d.insert(gatedRequest))
	}
	d.gate.waitFor(8)

	tx := holdOpen(t, d.dba, "UPDATE pgexport.export_jobs SET priority = 1")
	d.gate.open()
	d.gate.waitFor(0)
	for range 3 {
		id := d.insert(ungatedRequest)
		d.waitFor(id, "done")
		d.expectStory(id, "done")
	}

	must(t, tx.Rollback(t.Context()))
	for _, id := range locked {
		d.expectFile(id, "(worker_lost )?done")
	}
	d.expectService(daemon)
}

// rewriteOrders gives the table a new file, and leaves its columns and rows as they were.
const rewriteOrders = "ALTER TABLE orders ADD COLUMN noise float8 DEFAULT random(); ALTER TABLE orders DROP COLUMN noise"

func TestAnExportYieldsToAMigration(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.set("yield_after = '300 ms'")
	daemon := d.serve()
	id := d.insert(`{"report": "gated", "options": {"profile": "data"}, "max_attempts": 1}`)
	d.gate.waitFor(1)

	inBackground(t, d.dba, rewriteOrders)()
	d.gate.open()

	d.expectFile(id, "yield done")
	d.expectService(daemon)
}

func TestAMigrationWaitsForAnExportThatNeverYields(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.set("yield_after = NULL")
	d.serve()
	first := d.midExport()

	migrated := inBackground(t, d.dba, rewriteOrders)
	const waiting = "SELECT count(*) = $1 FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE datname = current_database() AND locktype = 'relation' AND NOT granted"
	waitUntilTrue(t, d.dba, waiting, 1)
	second := d.insert(ungatedRequest) // waits behind the rewrite, and must not find the table empty
	waitUntilTrue(t, d.dba, waiting, 2)
	d.waitForHeartbeats(first, 2)
	d.gate.open()
	migrated()

	d.expectFile(first, "done")
	d.expectFile(second, "done")
}

func TestAMigrationThatRenamesAColumnBreaksTheJobCleanly(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.set("yield_after = '300 ms'")
	daemon := d.serve()
	id := d.midExport()

	inBackground(t, d.dba, "ALTER TABLE orders ADD COLUMN added text; ALTER VIEW gated RENAME note TO remark")()

	d.waitFor(id, "failed")
	d.expectStory(id, "yield report_broken failed")
	if !pgtest.Value[bool](t, d.app, "SELECT count(*) = 1 FROM pgexport.check_reports()") {
		t.Error("check_reports does not name the one broken report")
	}
	d.expectService(daemon)
}

func TestAnExportDoesNotYieldToAConcurrentIndexBuild(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(1000)
	gate := s.gatedOrders(500)
	s.set("yield_after = '0'")
	s.serve()
	id := s.insert(`{"report": "gated"}`)
	gate.waitFor(1)

	built := inBackground(t, s.dba, "CREATE INDEX CONCURRENTLY ON orders (status)")
	pgtest.Eventually(t, "the build has waited through several heartbeats", func() bool {
		return pgtest.Value[bool](t, s.dba, `
			SELECT count(*) > 0 FROM pg_locks l JOIN pg_stat_activity a USING (pid), pgexport.export_jobs
			WHERE datname = current_database() AND locktype = 'virtualxid' AND waitstart < heartbeat_at - interval '2 seconds'`)
	})
	gate.open()
	built()
	if got := s.events(s.waitFor(id, "done").ID); got != "queued started finished" {
		t.Errorf("the events are %q", got)
	}
}
