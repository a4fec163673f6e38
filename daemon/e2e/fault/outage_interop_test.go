//go:build interop && linux

package fault

import (
	"os/exec"
	"regexp"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/jobs/store/s3test"
	"pgexport/sql/pgtest"
)

func TestInteropJobsWaitOutAnOutageOfS3(t *testing.T) {
	t.Parallel()
	s := rig.NewS3Site(t, 100)
	daemon := s.Serve()
	s.Bucket.Inject(s3test.Unavailable, s3test.Any)
	insertNaps(s.Site, 20, "0")
	id := s.Insert(oneChance)

	expectOutage(s.Site, daemon, id, "store", "s3://")
	s.Bucket.Heal()

	expectAllDone(s.Site, 21)
	pgtest.Eventually(t, "the bucket has the jobs' files and no probe", func() bool { return len(s.Bucket.Objects(t)) == 21 })
}

func TestInteropAJobThatRunsItsDaemonOutOfMemoryFailsAlone(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	d.Confine = func(cmd *exec.Cmd) { runUnder(cmd, "sh", "-c", `ulimit -d 400000 && exec "$0" "$@"`) }
	neighbour := `{"report": "gated", "options": {"profile": "data"}, "max_attempts": 1}`
	first, second := d.Insert(neighbour), d.Insert(neighbour)
	daemon := d.Serve(rig.ShortLease)
	d.Gate.WaitFor(2)

	// The limit refuses only the allocation after the one that passes it, so there are two rows.
	guilty := pgtest.Value[string](t, d.DBA, `
		INSERT INTO pgexport.export_jobs (query, format, max_attempts, priority)
		VALUES ($$SELECT repeat(repeat('x', 1000), n) FROM generate_series(400000, 410000, 10000) AS n$$, 'parquet', 2, 1) RETURNING id`)
	// The neighbours stand at the gate until then, so they would die with it each time.
	pgtest.Eventually(t, "the guilty job fails", func() bool {
		if !daemon.Alive() {
			// What is refused may also be a thread's stack, or the collector's queue, which then crashes.
			if !regexp.MustCompile(`memory|pthread_create|runtime\.\(\*spanQueue\)`).MatchString(daemon.Log()) {
				t.Fatal("the daemon died of something else")
			}
			daemon = d.Serve(rig.ShortLease)
		}
		return d.Job(guilty).Status == "failed"
	})
	d.Gate.Open()

	d.ExpectStory(guilty, "worker_lost worker_lost failed")
	d.WaitFor(first, "done")
	d.WaitFor(second, "done")
}
