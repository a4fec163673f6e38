package fault

import (
	"net/http"
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

// interrupted matches how an attempt ends when its server stops. It counts only if the server is back before the probe.
const interrupted = "(database_lost |outage |no_connection |database_unavailable )"

func TestTheDaemonRidesOutARestart(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	d := rig.NewDrillOn(t, server.New(t))
	daemon := d.Serve()

	id := d.MidExport()
	server.Crash()
	daemon.WaitForMetric("pgexport_database_up", 0)
	daemon.WaitForMetric("pgexport_listener_up", 0)
	for path, want := range map[string]int{"/readyz": http.StatusServiceUnavailable, "/healthz": http.StatusOK, "/metrics": http.StatusOK} {
		if status, body := daemon.Admin(path); status != want {
			t.Errorf("with the database down, %s answers %d %s", path, status, body)
		}
	}
	if daemon.Metric("pgexport_stale_jobs") != -1 {
		t.Error("with the database down, /metrics still has a gauge from the table")
	}
	server.Start(t)
	d.ExpectFile(id, "database_lost done")

	// A clean shutdown may end the gate's session first, and let the export finish.
	d.Gate = rig.ShutGate(t, d.DBA)
	id = d.MidExport()
	server.Restart(t)
	d.ExpectFile(id, interrupted+"*done")

	daemon.WaitForMetric("pgexport_stale_jobs", 0)
	pgtest.Eventually(t, "the daemon is ready", func() bool {
		status, _ := daemon.Admin("/readyz")
		return status == http.StatusOK
	})
	d.ExpectService(daemon)
}

// eitherServer is the exporter's URL with the replica as a second host.
func eitherServer(s *rig.Site, replica *pgtest.Server) string {
	s.T.Helper()
	first := rig.AddressOf(s.T, s.Exporter)
	return strings.Replace(s.Exporter.URL, first, first+","+rig.AddressOf(s.T, s.Exporter.On(replica)), 1)
}

func waitForReplay(s *rig.Site, replica *pgtest.Server) {
	s.T.Helper()
	position := pgtest.Value[string](s.T, s.DBA, "SELECT pg_current_wal_flush_lsn()::text")
	rig.WaitUntilTrue(s.T, s.DBA.On(replica), "SELECT pg_last_wal_replay_lsn() >= $1::text::pg_lsn", position)
}

func TestTheDaemonFollowsAFailover(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t)
	d := rig.NewDrillOn(t, primary.New(t))
	replica := primary.Replica(t)
	daemon := d.Serve("--database-url", eitherServer(d.Site, replica))
	id := d.MidExport()
	waitForReplay(d.Site, replica)

	primary.Crash()
	daemon.WaitForMetric("pgexport_database_up", 0) // a standby is no place for the queue
	replica.Promote(t)
	d.MoveTo(replica)

	d.ExpectFile(id, interrupted+"+done")
	d.ExpectService(daemon)
}

func TestTheDaemonLeavesADemotedServer(t *testing.T) {
	t.Parallel()
	demoted := pgtest.NewServer(t)
	d := rig.NewDrillOn(t, demoted.New(t))
	replica := demoted.Replica(t)
	daemon := d.Serve("--database-url", eitherServer(d.Site, replica))
	d.ExpectFile(d.Insert(rig.UngatedRequest), "done") // now each pool has a connection
	waitForReplay(d.Site, replica)

	// The old primary keeps its sessions, and answers their writes with 25006.
	super := d.DBA.Super(t)
	super.Exec(t, "ALTER SYSTEM SET default_transaction_read_only = on")
	super.Exec(t, "SELECT pg_reload_conf()")
	replica.Promote(t)
	d.MoveTo(replica)

	d.DBA.Exec(t, "UPDATE orders SET note = 'only the new primary has this' WHERE id = 1")
	d.Want = d.CopyOut("SELECT * FROM orders ORDER BY id")
	d.ExpectFile(d.Insert(rig.UngatedRequest), "done")
	d.ExpectService(daemon)
}

func TestAReplicaAsTheSource(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t, "autovacuum=off")
	d := rig.NewDrillOn(t, primary.New(t))
	replica := primary.Replica(t)
	standby := d.DBA.On(replica).Super(t)
	daemon := d.Serve("--source-url", d.Exporter.On(replica).URL)

	// Lag: the file has what was saved just before the request.
	standby.Exec(t, "SELECT pg_wal_replay_pause()")
	rig.WaitUntilTrue(t, standby, "SELECT pg_get_wal_replay_pause_state() = 'paused'")
	d.DBA.Exec(t, "UPDATE orders SET note = 'just saved' WHERE id = 1")
	d.Want = d.CopyOut("SELECT * FROM orders ORDER BY id")
	id := d.Insert(rig.UngatedRequest)
	d.WaitForHeartbeats(id, 2)
	standby.Exec(t, "SELECT pg_wal_replay_resume()")
	d.ExpectFile(id, "done")

	// The replica restarts, and the queue never notices.
	d.Gate = rig.ShutGate(t, standby)
	id = d.MidExport()
	replica.Crash()
	d.WaitForStory(id, "database_lost.*")
	if daemon.Metric("pgexport_database_up") != 1 {
		t.Error("database_up fell with the source")
	}
	replica.Start(t)
	d.ExpectFile(id, "database_lost done")
	rig.WaitUntilTrue(t, standby, "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name LIKE 'pgexport job %'")

	// A recovery conflict: vacuum on the primary removes rows that the export's snapshot needs.
	// The delay is cut before there is a snapshot, since a replica that already waits for one reads no new settings.
	// From then on it may cancel the test's statements too, so none follows there.
	d.Gate = rig.ShutGate(t, standby)
	standby.Exec(t, "ALTER SYSTEM SET max_standby_streaming_delay = '100ms'")
	standby.Exec(t, "SELECT pg_reload_conf()")
	id = d.Insert(rig.GatedRequest)
	pgtest.Eventually(t, "the conflict ends an attempt", func() bool {
		d.DBA.Exec(t, "UPDATE orders SET note = note WHERE id % 100 = 0")
		d.DBA.Exec(t, "VACUUM (TRUNCATE off) orders")
		return pgtest.Value[bool](t, d.App,
			"SELECT count(*) > 0 FROM pgexport.export_events WHERE job_id = $1 AND detail ->> 'error' LIKE '%conflict with recovery%'", id)
	})
	rig.Must(t, d.Gate.Conn.Close(t.Context())) // which opens the gate
	// A conflict can also end a login.
	d.ExpectFile(id, "(database_unavailable |no_connection )+done")
	d.ExpectService(daemon)
}
