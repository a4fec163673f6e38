package e2e

import (
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

func TestACutConnectionCostsOneAttempt(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	network := newNetwork(t, d.exporter)
	daemon := d.serve("--database-url", network.URL)
	id := d.midExport()

	network.cut()
	d.waitForStory(id, "database_unavailable")
	d.gate.open()

	d.expectFile(id, "database_unavailable done")
	d.expectService(daemon)
}

func TestAStalledSourceIsLeftForANewConnection(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	network := newNetwork(t, d.exporter)
	daemon := d.serve("--source-url", network.URL, shortLease)
	id := d.midExport()

	network.stall()
	d.gate.open()

	d.expectFile(id, "(worker_lost )*database_unavailable .*done")
	d.expectService(daemon)
}

// The lease is shorter than the 15 seconds that pgx spends on taking leave of a
// silent server, and long enough for a heartbeat to time out and be repeated.
func TestAnExportOutlivesStalledQueueConnections(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	network := newNetwork(t, d.exporter)
	daemon := d.serve("--database-url", network.URL, "--source-url", d.exporter.URL, "--lease=15s")
	id := d.midExport()
	d.waitForHeartbeats(id, 1)

	network.stall()
	d.waitForHeartbeats(id, 2)
	d.gate.open()

	d.expectFile(id, "done")
	d.expectService(daemon)
}

func TestAWorkerThatIsCutOffStopsByItself(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	network := newNetwork(t, d.exporter)
	daemon := d.serve("--database-url", network.URL, "--source-url", d.exporter.URL, shortLease)
	id := d.midExport()

	network.partition()
	d.waitUntilTidy() // with no watchdog to tell it
	network.heal()
	d.gate.open()

	d.expectFile(id, "(worker_lost )+done")
	d.expectService(daemon)
}

func TestAFinishThatArrivesLateChangesNothing(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	network := newNetwork(t, d.exporter)
	late := d.serve("--database-url", network.URL, "--source-url", d.exporter.URL, shortLease)
	id := d.midExport()

	network.partition()
	d.gate.open()
	heir := d.serve()
	finished := d.expectFile(id, "(worker_lost )+done")
	heir.stop()

	network.heal()
	late.waitForLog("no longer this worker's")
	if after := d.expectFile(id, "(worker_lost )+done"); after != finished {
		t.Errorf("the late worker changed the job from %+v to %+v", finished, after)
	}
	d.expectService(late)
}

func TestAFileSurvivesACutJustAfterItsCommit(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	network := newNetwork(t, d.exporter)
	daemon := d.serve("--database-url", network.URL)

	network.cutAfterCommit(finishReply)
	id := d.insert(ungatedRequest)
	pgtest.Eventually(t, "the cut", network.wasCut)
	if status := d.job(id).Status; status != "done" || strings.Contains(daemon.log(), "job done") {
		t.Fatalf("the cut did not fall between COMMIT and its reply: the job is %s", status)
	}
	network.heal()

	daemon.waitForMetric(`pgexport_jobs_finished_total{error_code="",report="all_orders",status="done"}`, 1)
	d.expectService(daemon) // which ends with a sweep
	d.expectFile(id, "done")
}

func TestAClaimWhoseReplyIsLostCostsNoAttempt(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	network := newNetwork(t, d.exporter)
	daemon := d.serve("--database-url", network.URL)
	running := d.midExport()

	network.cutAfterCommit(claimReply)
	id := d.insert(`{"report": "all_orders", "options": {"profile": "data"}, "max_attempts": 1}`)
	pgtest.Eventually(t, "the cut", network.wasCut)
	if status := d.job(id).Status; status != "running" || strings.Contains(daemon.log(), id) {
		t.Fatalf("the cut did not fall between COMMIT and its reply: the job is %s", status)
	}
	network.heal()

	d.waitFor(id, "done")
	d.gate.open()
	d.expectFile(running, "done")
	d.expectFile(id, "claim_unseen done")
	d.expectService(daemon)
}

func TestSIGTERMEndsADaemonThatIsCutOff(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	network := newNetwork(t, d.exporter)
	daemon := d.serve("--database-url", network.URL, shortLease)
	id := d.midExport()

	network.partition()
	daemon.stop()
	d.gate.open()

	d.serve()
	d.expectFile(id, "(worker_lost )+done")
}

func TestADeadListenerIsNoticedAndReplaced(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	network := newNetwork(t, d.exporter)
	daemon := d.serve("--direct-url", network.URL, "--lease=20s")
	daemon.waitForMetric("pgexport_listener_up", 1)

	network.partition()
	d.expectFile(d.insert(ungatedRequest), "done")
	id := d.midExport()
	d.app.Exec(t, "SELECT pgexport.cancel($1)", id)
	d.waitFor(id, "cancelled")
	daemon.waitForMetric("pgexport_listener_up", 0)
	daemon.waitForLog("the daemon polls")
	waitUntilTrue(t, d.app, "SELECT NOT listening FROM pgexport.export_daemons")

	network.heal()
	d.expectService(daemon)
}

// A poll comes a second after the last round, and a job that ends causes one. So
// a job that starts sooner than that after the one before has been notified.
func TestABareNotifyWakesTheDaemon(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(10)
	s.serve().waitForMetric("pgexport_listener_up", 1)

	pgtest.Eventually(t, "a job starts before the next poll", func() bool {
		id := s.insert(`{"report": "all_orders", "run_at": "2999-01-01"}`)
		before := s.waitFor(s.insert(`{"report": "all_orders"}`), "done")
		s.dba.Exec(t, "SELECT pg_sleep(0.3)") // for the round that its end caused
		s.dba.Exec(t, "UPDATE pgexport.export_jobs SET run_at = now() WHERE id = $1", id)
		s.app.Exec(t, "NOTIFY export_jobs")
		s.waitFor(id, "done")
		return pgtest.Value[bool](t, s.app, `
			SELECT j.started_at < before.finished_at + '1 s'
			FROM pgexport.export_jobs j, pgexport.export_jobs before WHERE j.id = $1 AND before.id = $2`, id, before.ID)
	})
}
