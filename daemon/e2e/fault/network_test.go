package fault

import (
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func TestACutConnectionCostsOneAttempt(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	network := pgtest.NewProxy(t, d.Exporter)
	daemon := d.Serve("--database-url", network.URL)
	id := d.MidExport()

	network.Cut()
	d.WaitForStory(id, "database_unavailable")
	d.Gate.Open()

	d.ExpectFile(id, "database_unavailable done")
	d.ExpectService(daemon)
}

func TestAStalledSourceIsLeftForANewConnection(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	network := pgtest.NewProxy(t, d.Exporter)
	daemon := d.Serve("--source-url", network.URL, rig.ShortLease)
	id := d.MidExport()

	network.Stall()
	d.Gate.Open()

	d.ExpectFile(id, "(worker_lost )*database_unavailable .*done")
	d.ExpectService(daemon)
}

// The lease is shorter than the 15 seconds that pgx spends on taking leave of a
// silent server, and long enough for a heartbeat to time out and be repeated.
func TestAnExportOutlivesStalledQueueConnections(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	network := pgtest.NewProxy(t, d.Exporter)
	daemon := d.Serve("--database-url", network.URL, "--source-url", d.Exporter.URL, "--lease=15s")
	id := d.MidExport()
	d.WaitForHeartbeats(id, 1)

	network.Stall()
	d.WaitForHeartbeats(id, 2)
	d.Gate.Open()

	d.ExpectFile(id, "done")
	d.ExpectService(daemon)
}

func TestAWorkerThatIsCutOffStopsByItself(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	network := pgtest.NewProxy(t, d.Exporter)
	daemon := d.Serve("--database-url", network.URL, "--source-url", d.Exporter.URL, rig.ShortLease)
	id := d.MidExport()

	network.Partition()
	d.WaitUntilTidy() // with no watchdog to tell it
	network.Heal()
	d.Gate.Open()

	d.ExpectFile(id, "(worker_lost )+done")
	d.ExpectService(daemon)
}

func TestAFinishThatArrivesLateChangesNothing(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	network := pgtest.NewProxy(t, d.Exporter)
	late := d.Serve("--database-url", network.URL, "--source-url", d.Exporter.URL, rig.ShortLease)
	id := d.MidExport()

	network.Partition()
	d.Gate.Open()
	heir := d.Serve()
	finished := d.ExpectFile(id, "(worker_lost )+done")
	heir.Stop()

	network.Heal()
	late.WaitForLog("no longer this worker's")
	if after := d.ExpectFile(id, "(worker_lost )+done"); after != finished {
		t.Errorf("the late worker changed the job from %+v to %+v", finished, after)
	}
	d.ExpectService(late)
}

func TestAFileSurvivesACutJustAfterItsCommit(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	network := pgtest.NewProxy(t, d.Exporter)
	daemon := d.Serve("--database-url", network.URL)

	network.CutAfterCommit(rig.FinishReply)
	id := d.Insert(rig.UngatedRequest)
	pgtest.Eventually(t, "the cut", network.WasCut)
	if status := d.Job(id).Status; status != "done" || strings.Contains(daemon.Log(), "job done") {
		t.Fatalf("the cut did not fall between COMMIT and its reply: the job is %s", status)
	}
	network.Heal()

	daemon.WaitForMetric(`pgexport_jobs_finished_total{error_code="",report="all_orders",status="done"}`, 1)
	d.ExpectService(daemon) // which ends with a sweep
	d.ExpectFile(id, "done")
}

func TestAClaimWhoseReplyIsLostCostsNoAttempt(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	network := pgtest.NewProxy(t, d.Exporter)
	daemon := d.Serve("--database-url", network.URL)
	running := d.MidExport()

	network.CutAfterCommit(rig.ClaimReply)
	id := d.Insert(`{"report": "all_orders", "options": {"profile": "data"}, "max_attempts": 1}`)
	pgtest.Eventually(t, "the cut", network.WasCut)
	if status := d.Job(id).Status; status != "running" || strings.Contains(daemon.Log(), id) {
		t.Fatalf("the cut did not fall between COMMIT and its reply: the job is %s", status)
	}
	network.Heal()

	d.WaitFor(id, "done")
	d.Gate.Open()
	d.ExpectFile(running, "done")
	d.ExpectFile(id, "claim_unseen done")
	d.ExpectService(daemon)
}

func TestSIGTERMEndsADaemonThatIsCutOff(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	network := pgtest.NewProxy(t, d.Exporter)
	daemon := d.Serve("--database-url", network.URL, rig.ShortLease)
	id := d.MidExport()

	network.Partition()
	daemon.Stop()
	d.Gate.Open()

	d.Serve()
	d.ExpectFile(id, "(worker_lost )+done")
}

func TestADeadListenerIsNoticedAndReplaced(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	network := pgtest.NewProxy(t, d.Exporter)
	daemon := d.Serve("--direct-url", network.URL, "--lease=20s")
	daemon.WaitForMetric("pgexport_listener_up", 1)

	network.Partition()
	d.ExpectFile(d.Insert(rig.UngatedRequest), "done")
	id := d.MidExport()
	d.App.Exec(t, "SELECT pgexport.cancel($1)", id)
	d.WaitFor(id, "cancelled")
	daemon.WaitForMetric("pgexport_listener_up", 0)
	daemon.WaitForLog("the daemon polls")
	rig.WaitUntilTrue(t, d.App, "SELECT NOT listening FROM pgexport.export_daemons")

	network.Heal()
	d.ExpectService(daemon)
}

// A poll comes a second after the last round, and a job that ends causes one. So
// a job that starts sooner than that after the one before has been notified.
func TestABareNotifyWakesTheDaemon(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(10)
	s.Serve().WaitForMetric("pgexport_listener_up", 1)

	pgtest.Eventually(t, "a job starts before the next poll", func() bool {
		id := s.Insert(`{"report": "all_orders", "run_at": "2999-01-01"}`)
		before := s.WaitFor(s.Insert(`{"report": "all_orders"}`), "done")
		s.DBA.Exec(t, "SELECT pg_sleep(0.3)") // for the round that its end caused
		s.DBA.Exec(t, "UPDATE pgexport.export_jobs SET run_at = now() WHERE id = $1", id)
		s.App.Exec(t, "NOTIFY export_jobs")
		s.WaitFor(id, "done")
		return pgtest.Value[bool](t, s.App, `
			SELECT j.started_at < before.finished_at + '1 s'
			FROM pgexport.export_jobs j, pgexport.export_jobs before WHERE j.id = $1 AND before.id = $2`, id, before.ID)
	})
}
