package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"pgexport/sql/pgtest"
)

func TestAnotherDaemonFinishesAfterKill9(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	victim := d.serve(shortLease)
	id := d.midExport()

	victim.kill()
	leaseEnd := pgtest.Value[time.Time](t, d.app, "SELECT coalesce(lease_expires_at, now()) FROM pgexport.export_jobs WHERE id = $1", id)
	heir := d.serve()
	d.gate.open()

	d.expectFile(id, "(worker_lost )+done")
	if !pgtest.Value[bool](t, d.app, "SELECT started_at >= $2 FROM pgexport.export_jobs WHERE id = $1", id, leaseEnd) {
		t.Error("the job was taken before its lease ended")
	}
	heir.waitForMetric("pgexport_reaped_total", 1)
	d.expectService(heir)
}

// widen adds the report wide, whose 30 MB are more than a socket's buffers hold.
func (d *drill) widen(consistency string, gateAt string) {
	d.t.Helper()
	const rows = "SELECT id, repeat(md5(id::text), 1600) AS text FROM orders WHERE id <= 600"
	d.dba.Exec(d.t, `
		CREATE VIEW wide AS `+rows+` AND CASE WHEN id = `+gateAt+` THEN pass_gate() ELSE true END;
		INSERT INTO pgexport.export_reports (name, source, key_columns, consistency, options)
		VALUES ('wide', 'wide', '{id}', '`+consistency+`', '{"profile": "data"}')`)
	d.want = d.copyOut(rows + " ORDER BY id")
}

func TestAKeysetJobResumesAfterKill9(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.widen("keyset", "550")
	victim := d.serve(shortLease, "--parallel=1")
	id := d.insert(`{"report": "wide", "max_attempts": 10}`)
	d.gate.waitFor(1)
	waitUntilTrue(t, d.app, "SELECT checkpoint IS NOT NULL FROM pgexport.export_jobs WHERE id = $1", id)

	victim.kill()
	d.gate.open()
	d.dba.Exec(t, "DELETE FROM orders WHERE id = 1") // only a job that starts over would miss it
	d.serve()

	d.expectFile(id, "(worker_lost )+done")
}

func TestAFrozenWorkerLosesItsJobAndItsBackend(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.widen("snapshot", "10")
	frozen := d.serve(shortLease, "--parallel=1")
	id := d.insert(`{"report": "wide", "max_attempts": 10}`)
	d.gate.waitFor(1)

	frozen.signal(syscall.SIGSTOP)
	d.gate.open()
	waitUntilTrue(t, d.exporter, `
		SELECT count(*) = 1 FROM pg_stat_activity WHERE application_name LIKE '%' || $1 || '%' AND wait_event = 'ClientWrite'`, id)
	heir := d.serve()
	finished := d.expectFile(id, "(worker_lost )+done")
	heir.stop()

	frozen.signal(syscall.SIGCONT)
	frozen.waitForLog("no longer this worker's")
	if after := d.expectFile(id, "(worker_lost )+done"); after != finished {
		t.Errorf("the worker that woke changed the job from %+v to %+v", finished, after)
	}
	d.want = d.copyOut("SELECT * FROM orders ORDER BY id")
	d.expectService(frozen)
}

func TestAJobThatKillsItsWorkerUsesUpItsAttempts(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	id := d.insert(`{"report": "gated", "max_attempts": 3}`)

	for j := d.job(id); j.Attempts < 3; j = d.job(id) {
		victim := d.serve("--lease=2s")
		pgtest.Eventually(t, "the daemon takes the job", func() bool { return d.job(id).Worker == victim.Worker })
		victim.kill()
	}
	survivor := d.serve()

	if j := d.waitFor(id, "failed"); j.ErrorCode != "worker_lost" || j.Attempts != 3 {
		t.Errorf("the job ended as %+v", j)
	}
	d.expectStory(id, "worker_lost worker_lost worker_lost failed")
	d.expectService(survivor)
}

func TestReapWorksWithNoDaemon(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	victim := d.serve(shortLease)
	id := d.midExport()
	victim.kill()

	d.gate.waitFor(0) // the server notices by itself that its client has died
	waitUntilTrue(t, d.app, "SELECT pgexport.reap() >= 0 AND pgexport.waiting_for($1) IS NOT DISTINCT FROM 'no_daemon'", id)
	d.expectStory(id, "worker_lost( worker_lost)*")

	d.gate.open()
	if got := pgexport(t, d.environment(), "serve", "--once"); got.code != 0 {
		t.Fatalf("serve --once: %+v", got)
	}
	d.expectFile(id, "(worker_lost )+done")
}

func TestSIGTERMCostsNoAttempt(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	id := d.insert(`{"report": "gated", "options": {"profile": "data"}, "max_attempts": 1}`)

	for range 3 {
		daemon := d.serve()
		d.gate.waitFor(1)
		daemon.stop()
		if j := d.job(id); j.Status != "queued" || j.Attempts != 0 || j.ErrorCode != "" {
			t.Fatalf("the job was left as %+v", j)
		}
		d.waitUntilTidy()
	}

	d.gate.open()
	d.serve()
	d.expectFile(id, "shutdown shutdown shutdown done")
}

func TestSIGTERMDoesNotWaitForAClaimThatHangs(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	daemon := d.serve()
	id := d.midExport()
	holdOpen(t, d.dba, "SELECT pg_advisory_xact_lock(hashtext('pgexport'), hashtext('claim'))")
	var claimSent *time.Time
	pgtest.Eventually(t, "a claim waits", func() bool {
		claimSent = pgtest.Value[*time.Time](t, d.exporter, `
			SELECT max(query_start) FROM pg_stat_activity
			WHERE datname = current_database() AND query LIKE '%claim%' AND wait_event = 'advisory'`)
		return claimSent != nil
	})

	daemon.stop()

	// The claim gives up on its lock after five seconds.
	if !pgtest.Value[bool](t, d.app, `
		SELECT count(*) = 1 FROM pgexport.export_events
		WHERE job_id = $1 AND kind = 'handed_back' AND at < $2::timestamptz + '5 s'`, id, claimSent) {
		t.Errorf("the job was not handed back while the claim waited; its story is %q", d.story(id))
	}
}

func TestCancelEndsTheBackendAndThePartialFile(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	daemon := d.serve()
	id := d.midExport()

	if !pgtest.Value[bool](t, d.app, "SELECT pgexport.cancel($1)", id) {
		t.Fatal("cancel refused a running job")
	}
	d.waitFor(id, "cancelled")
	d.waitUntilTidy()

	d.gate.open()
	d.app.Exec(t, "SELECT pgexport.retry($1)", id)
	d.expectFile(id, "cancelled done")
	d.expectService(daemon)
}

func TestDeletingARunningJobStopsIt(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	daemon := d.serve()
	id := d.midExport()

	d.dba.Exec(t, "DELETE FROM pgexport.export_jobs WHERE id = $1", id)
	d.waitUntilTidy()
	d.expectService(daemon)
}

func TestMaxDurationFailsAJobForGood(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.dba.Exec(t, "UPDATE pgexport.export_reports SET max_duration = '500 ms' WHERE name = 'gated'")
	daemon := d.serve()

	id := d.insert(gatedRequest)
	if j := d.waitFor(id, "failed"); j.ErrorCode != "timeout" || !strings.Contains(j.Error, "max_duration of 500ms") {
		t.Errorf("the job ended as %+v", j)
	}
	d.expectStory(id, "timeout failed")
	d.waitUntilTidy()
	d.expectService(daemon)
}
