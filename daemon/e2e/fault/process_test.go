package fault

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func TestAnotherDaemonFinishesAfterKill9(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	victim := d.Serve(rig.ShortLease)
	id := d.MidExport()

	victim.Kill()
	leaseEnd := pgtest.Value[time.Time](t, d.App, "SELECT coalesce(lease_expires_at, now()) FROM pgexport.export_jobs WHERE id = $1", id)
	heir := d.Serve()
	d.Gate.Open()

	d.ExpectFile(id, "(worker_lost )+done")
	if !pgtest.Value[bool](t, d.App, "SELECT started_at >= $2 FROM pgexport.export_jobs WHERE id = $1", id, leaseEnd) {
		t.Error("the job was taken before its lease ended")
	}
	heir.WaitForMetric("pgexport_reaped_total", 1)
	d.ExpectService(heir)
}

// widen adds the report wide, whose 30 MB are more than a socket's buffers hold.
func widen(d *rig.Drill, consistency string, gateAt string) {
	d.T.Helper()
	const rows = "SELECT id, repeat(md5(id::text), 1600) AS text FROM orders WHERE id <= 600"
	d.DBA.Exec(d.T, `
		CREATE VIEW wide AS `+rows+` AND CASE WHEN id = `+gateAt+` THEN pass_gate() ELSE true END;
		INSERT INTO pgexport.export_reports (name, source, key_columns, consistency, options)
		VALUES ('wide', 'wide', '{id}', '`+consistency+`', '{"profile": "data"}')`)
	d.Want = d.CopyOut(rows + " ORDER BY id")
}

func TestAKeysetJobResumesAfterKill9(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	widen(d, "keyset", "550")
	victim := d.Serve(rig.ShortLease, "--parallel=1")
	id := d.Insert(`{"report": "wide", "max_attempts": 10}`)
	d.Gate.WaitFor(1)
	rig.WaitUntilTrue(t, d.App, "SELECT checkpoint IS NOT NULL FROM pgexport.export_jobs WHERE id = $1", id)

	victim.Kill()
	d.Gate.Open()
	d.DBA.Exec(t, "DELETE FROM orders WHERE id = 1") // only a job that starts over would miss it
	d.Serve()

	d.ExpectFile(id, "(worker_lost )+done")
}

func TestAFrozenWorkerLosesItsJobAndItsBackend(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	widen(d, "snapshot", "10")
	frozen := d.Serve(rig.ShortLease, "--parallel=1")
	id := d.Insert(`{"report": "wide", "max_attempts": 10}`)
	d.Gate.WaitFor(1)

	frozen.Signal(syscall.SIGSTOP)
	d.Gate.Open()
	rig.WaitUntilTrue(t, d.Exporter, `
		SELECT count(*) = 1 FROM pg_stat_activity WHERE application_name LIKE '%' || $1 || '%' AND wait_event = 'ClientWrite'`, id)
	heir := d.Serve()
	finished := d.ExpectFile(id, "(worker_lost )+done")
	heir.Stop()

	frozen.Signal(syscall.SIGCONT)
	frozen.WaitForLog("no longer this worker's")
	if after := d.ExpectFile(id, "(worker_lost )+done"); after != finished {
		t.Errorf("the worker that woke changed the job from %+v to %+v", finished, after)
	}
	d.Want = d.CopyOut("SELECT * FROM orders ORDER BY id")
	d.ExpectService(frozen)
}

func TestAJobThatKillsItsWorkerUsesUpItsAttempts(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	id := d.Insert(`{"report": "gated", "max_attempts": 3}`)

	for j := d.Job(id); j.Attempts < 3; j = d.Job(id) {
		victim := d.Serve("--lease=2s")
		pgtest.Eventually(t, "the daemon takes the job", func() bool { return d.Job(id).Worker == victim.Worker })
		victim.Kill()
	}
	survivor := d.Serve()

	if j := d.WaitFor(id, "failed"); j.ErrorCode != "worker_lost" || j.Attempts != 3 {
		t.Errorf("the job ended as %+v", j)
	}
	d.ExpectStory(id, "worker_lost worker_lost worker_lost failed")
	d.ExpectService(survivor)
}

func TestReapWorksWithNoDaemon(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	victim := d.Serve(rig.ShortLease)
	id := d.MidExport()
	victim.Kill()

	d.Gate.WaitFor(0) // the server notices by itself that its client has died
	rig.WaitUntilTrue(t, d.App, "SELECT pgexport.reap() >= 0 AND pgexport.waiting_for($1) IS NOT DISTINCT FROM 'no_daemon'", id)
	d.ExpectStory(id, "worker_lost( worker_lost)*")

	d.Gate.Open()
	if got := rig.Run(t, d.Environment(), "serve", "--once"); got.Code != 0 {
		t.Fatalf("serve --once: %+v", got)
	}
	d.ExpectFile(id, "(worker_lost )+done")
}

func TestSIGTERMCostsNoAttempt(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	id := d.Insert(`{"report": "gated", "options": {"profile": "data"}, "max_attempts": 1}`)

	for range 3 {
		daemon := d.Serve()
		d.Gate.WaitFor(1)
		daemon.Stop()
		if j := d.Job(id); j.Status != "queued" || j.Attempts != 0 || j.ErrorCode != "" {
			t.Fatalf("the job was left as %+v", j)
		}
		d.WaitUntilTidy()
	}

	d.Gate.Open()
	d.Serve()
	d.ExpectFile(id, "shutdown shutdown shutdown done")
}

func TestSIGTERMDoesNotWaitForAClaimThatHangs(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	daemon := d.Serve()
	id := d.MidExport()
	rig.HoldOpen(t, d.DBA, "SELECT pg_advisory_xact_lock(hashtext('pgexport'), hashtext('claim'))")
	var claimSent *time.Time
	pgtest.Eventually(t, "a claim waits", func() bool {
		claimSent = pgtest.Value[*time.Time](t, d.Exporter, `
			SELECT max(query_start) FROM pg_stat_activity
			WHERE datname = current_database() AND query LIKE '%claim%' AND wait_event = 'advisory'`)
		return claimSent != nil
	})

	daemon.Stop()

	// The claim gives up on its lock after five seconds.
	if !pgtest.Value[bool](t, d.App, `
		SELECT count(*) = 1 FROM pgexport.export_events
		WHERE job_id = $1 AND kind = 'handed_back' AND at < $2::timestamptz + '5 s'`, id, claimSent) {
		t.Errorf("the job was not handed back while the claim waited; its story is %q", d.Story(id))
	}
}

func TestCancelEndsTheBackendAndThePartialFile(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	daemon := d.Serve()
	id := d.MidExport()

	if !pgtest.Value[bool](t, d.App, "SELECT pgexport.cancel($1)", id) {
		t.Fatal("cancel refused a running job")
	}
	d.WaitFor(id, "cancelled")
	d.WaitUntilTidy()

	d.Gate.Open()
	d.App.Exec(t, "SELECT pgexport.retry($1)", id)
	d.ExpectFile(id, "cancelled done")
	d.ExpectService(daemon)
}

func TestDeletingARunningJobStopsIt(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	daemon := d.Serve()
	id := d.MidExport()

	d.DBA.Exec(t, "DELETE FROM pgexport.export_jobs WHERE id = $1", id)
	d.WaitUntilTidy()
	d.ExpectService(daemon)
}

func TestMaxDurationFailsAJobForGood(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	d.DBA.Exec(t, "UPDATE pgexport.export_reports SET max_duration = '500 ms' WHERE name = 'gated'")
	daemon := d.Serve()

	id := d.Insert(rig.GatedRequest)
	if j := d.WaitFor(id, "failed"); j.ErrorCode != "timeout" || !strings.Contains(j.Error, "max_duration of 500ms") {
		t.Errorf("the job ended as %+v", j)
	}
	d.ExpectStory(id, "timeout failed")
	d.WaitUntilTidy()
	d.ExpectService(daemon)
}
