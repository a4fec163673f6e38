package e2e

import (
	"net/http"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

func TestTheDaemonRidesOutARestart(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	d := newDrillOn(t, server.New(t))
	daemon := d.serve()

	id := d.midExport()
	server.Crash()
	daemon.waitForMetric("pgexport_database_up", 0)
	daemon.waitForMetric("pgexport_listener_up", 0)
	for path, want := range map[string]int{"/readyz": http.StatusServiceUnavailable, "/healthz": http.StatusOK, "/metrics": http.StatusOK} {
		if status, body := daemon.admin(path); status != want {
			t.Errorf("with the database down, %s answers %d %s", path, status, body)
		}
	}
	if daemon.metric("pgexport_stale_jobs") != -1 {
		t.Error("with the database down, /metrics still has a gauge from the table")
	}
	server.Start(t)
	d.expectFile(id, "(database_unavailable )+done")

	// A clean shutdown may end the gate's session first, and let the export finish.
	d.gate = shutGate(t, d.dba)
	id = d.midExport()
	server.Restart(t)
	d.expectFile(id, "(database_unavailable )*done")

	daemon.waitForMetric("pgexport_stale_jobs", 0)
	pgtest.Eventually(t, "the daemon is ready", func() bool {
		status, _ := daemon.admin("/readyz")
		return status == http.StatusOK
	})
	d.expectService(daemon)
}

// eitherServer is the exporter's URL with the replica as a second host.
func (s *site) eitherServer(replica *pgtest.Server) string {
	s.t.Helper()
	first := addressOf(s.t, s.exporter)
	return strings.Replace(s.exporter.URL, first, first+","+addressOf(s.t, s.exporter.On(replica)), 1)
}

func (s *site) waitForReplay(replica *pgtest.Server) {
	s.t.Helper()
	position := pgtest.Value[string](s.t, s.dba, "SELECT pg_current_wal_flush_lsn()::text")
	waitUntilTrue(s.t, s.dba.On(replica), "SELECT pg_last_wal_replay_lsn() >= $1::text::pg_lsn", position)
}

func TestTheDaemonFollowsAFailover(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t)
	d := newDrillOn(t, primary.New(t))
	replica := primary.Replica(t)
	daemon := d.serve("--database-url", d.eitherServer(replica))
	id := d.midExport()
	d.waitForReplay(replica)

	primary.Crash()
	daemon.waitForMetric("pgexport_database_up", 0) // a standby is no place for the queue
	replica.Promote(t)
	d.moveTo(replica)

	d.expectFile(id, "(database_unavailable )+done")
	d.expectService(daemon)
}

func TestTheDaemonLeavesADemotedServer(t *testing.T) {
	t.Parallel()
	demoted := pgtest.NewServer(t)
	d := newDrillOn(t, demoted.New(t))
	replica := demoted.Replica(t)
	daemon := d.serve("--database-url", d.eitherServer(replica))
	d.expectFile(d.insert(ungatedRequest), "done") // now each pool has a connection
	d.waitForReplay(replica)

	// The old primary keeps its sessions, and answers their writes with 25006.
	super := d.dba.Super(t)
	super.Exec(t, "ALTER SYSTEM SET default_transaction_read_only = on")
	super.Exec(t, "SELECT pg_reload_conf()")
	replica.Promote(t)
	d.moveTo(replica)

	d.dba.Exec(t, "UPDATE orders SET note = 'only the new primary has this' WHERE id = 1")
	d.want = d.copyOut("SELECT * FROM orders ORDER BY id")
	d.expectFile(d.insert(ungatedRequest), "done")
	d.expectService(daemon)
}

func TestAReplicaAsTheSource(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t, "autovacuum=off")
	d := newDrillOn(t, primary.New(t))
	replica := primary.Replica(t)
	standby := d.dba.On(replica).Super(t)
	daemon := d.serve("--source-url", d.exporter.On(replica).URL)

	// Lag: the file has what was saved just before the request.
	standby.Exec(t, "SELECT pg_wal_replay_pause()")
	waitUntilTrue(t, standby, "SELECT pg_get_wal_replay_pause_state() = 'paused'")
	d.dba.Exec(t, "UPDATE orders SET note = 'just saved' WHERE id = 1")
	d.want = d.copyOut("SELECT * FROM orders ORDER BY id")
	id := d.insert(ungatedRequest)
	d.waitForHeartbeats(id, 2)
	standby.Exec(t, "SELECT pg_wal_replay_resume()")
	d.expectFile(id, "done")

	// The replica restarts, and the queue never notices.
	d.gate = shutGate(t, standby)
	id = d.midExport()
	replica.Crash()
	d.waitForStory(id, "database_unavailable.*")
	if daemon.metric("pgexport_database_up") != 1 {
		t.Error("database_up fell with the source")
	}
	replica.Start(t)
	d.expectFile(id, "(database_unavailable )+done")
	waitUntilTrue(t, standby, "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name LIKE 'pgexport job %'")

	// A recovery conflict: vacuum on the primary removes rows that the export's snapshot needs.
	// Once the replica cancels statements it may cancel the test's too, so none follows there.
	d.gate = shutGate(t, standby)
	id = d.midExport()
	standby.Exec(t, "ALTER SYSTEM SET max_standby_streaming_delay = '100ms'")
	standby.Exec(t, "SELECT pg_reload_conf()")
	pgtest.Eventually(t, "the conflict ends the attempt", func() bool {
		d.dba.Exec(t, "UPDATE orders SET note = note WHERE id % 100 = 0")
		d.dba.Exec(t, "VACUUM (TRUNCATE off) orders")
		return d.story(id) != ""
	})
	if j := d.job(id); !strings.Contains(j.Error, "conflict with recovery") {
		t.Errorf("the attempt ended as %+v", j)
	}
	must(t, d.gate.conn.Close(t.Context())) // which opens the gate
	d.expectFile(id, "(database_unavailable )+done")
	d.expectService(daemon)
}
