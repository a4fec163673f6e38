package e2e

import (
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"pgexport/sql/pgtest"
)

// fault strikes one daemon or all, while a batch of jobs runs, and is over when it returns.
type fault struct {
	name   string
	strike func(s *soak, victim int, batch []string)
}

var soakFaults = []fault{
	{"kill -9", func(s *soak, victim int, _ []string) {
		s.daemons[victim].kill()
		s.start(victim)
	}},
	{"SIGTERM", func(s *soak, victim int, _ []string) {
		s.daemons[victim].stop()
		s.start(victim)
	}},
	{"SIGSTOP past the lease", func(s *soak, victim int, _ []string) {
		s.daemons[victim].signal(syscall.SIGSTOP)
		s.waitUntilGivenUp(victim)
		s.daemons[victim].signal(syscall.SIGCONT)
	}},
	{"job that kills its worker", (*soak).poison},

	{"server restart", func(s *soak, _ int, _ []string) { s.server.Restart(s.t) }},
	{"server crash", func(s *soak, _ int, _ []string) {
		s.server.Crash()
		s.server.Start(s.t)
	}},
	{"failover", (*soak).failOver},

	{"connections cut", func(s *soak, victim int, _ []string) { s.networks[victim].cut() }},
	{"connections stalled", func(s *soak, victim int, _ []string) { s.networks[victim].stall() }},
	{"LISTEN dead", func(s *soak, victim int, _ []string) { s.networks[victim].stallListeners() }},
	{"partition past the lease", func(s *soak, victim int, _ []string) {
		s.networks[victim].partition()
		s.waitUntilGivenUp(victim)
		s.networks[victim].heal()
	}},
	{"cut after a finish's COMMIT", func(s *soak, _ int, _ []string) { s.cutAfterCommit(finishReply) }},
	{"cut after a claim's COMMIT", func(s *soak, _ int, _ []string) { s.cutAfterCommit(claimReply) }},

	{"full disk", (*soak).fillDisk},
	{"unwritable directory", func(s *soak, _ int, _ []string) {
		must(s.t, os.Chmod(s.storage, 0o500))
		s.waitForStorageFailure()
		must(s.t, os.Chmod(s.storage, 0o700))
	}},

	{"open transaction", (*soak).holdTransaction},
	{"ALTER TABLE", func(s *soak, _ int, _ []string) {
		gate := shutGate(s.t, s.dba)
		defer gate.open()
		s.probe("gated")
		gate.waitFor(1)
		inBackground(s.t, s.dba, rewriteOrders)()
	}},
	{"cancel", func(s *soak, _ int, batch []string) {
		// Those that run, and as many again that wait.
		for _, id := range pgtest.Value[[]string](s.t, s.app,
			"SELECT ARRAY(SELECT id FROM pgexport.export_jobs WHERE id = ANY ($1) ORDER BY status DESC LIMIT 8)", batch) {
			if pgtest.Value[bool](s.t, s.app, "SELECT pgexport.cancel($1)", id) {
				s.expected[id] = expectation{status: "cancelled"}
			}
		}
	}},
}

// waitUntilGivenUp returns when a silent daemon's lease is over, and its jobs have been taken back.
func (s *soak) waitUntilGivenUp(i int) {
	waitUntilTrue(s.t, s.app, `
		SELECT NOT EXISTS (SELECT FROM pgexport.export_daemons WHERE name = $1)
		   AND NOT EXISTS (SELECT FROM pgexport.export_running WHERE worker = $1)`, s.daemons[i].Worker)
}

// probe adds a job of over 200 KiB, for a fault that needs one to be sure to strike.
func (s *soak) probe(report string) string {
	id := s.insert(`{"report": "` + report + `", "filters": {"id": {"lte": 3000}}, "options": {"profile": "data"},
		"priority": 1, "max_attempts": 100}`)
	s.expected[id] = expectation{status: "done", query: "SELECT * FROM orders WHERE id <= 3000 ORDER BY id"}
	return id
}

func (s *soak) poison(int, []string) {
	gate := shutGate(s.t, s.dba)
	defer gate.open()
	id := s.insert(`{"report": "gated", "priority": 1, "max_attempts": 2}`)
	s.expected[id] = expectation{status: "failed"}

	pgtest.Eventually(s.t, "the job that kills its worker fails", func() bool {
		j := s.job(id)
		if i := slices.IndexFunc(s.daemons[:], func(p *process) bool { return p.Worker == j.Worker }); i >= 0 && j.Status == "running" {
			s.daemons[i].kill()
			s.start(i)
		}
		return j.Status == "failed"
	})
}

// failOver promotes a synchronous replica, since an asynchronous one may lack jobs that were committed.
func (s *soak) failOver(int, []string) {
	replica := s.server.Replica(s.t)
	super := s.dba.Super(s.t)
	super.Exec(s.t, "ALTER SYSTEM SET synchronous_standby_names = '*'")
	super.Exec(s.t, "SELECT pg_reload_conf()")
	waitUntilTrue(s.t, super, "SELECT count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'")
	s.waitForReplay(replica)
	s.insertBatch(5) // the batch may have ended meanwhile

	s.server.Crash()
	replica.Promote(s.t)
	s.server = replica
	s.moveTo(replica)
	for _, network := range s.networks {
		network.redirect(addressOf(s.t, s.exporter))
	}
}

// cutAfterCommit cuts whichever daemon first gets such a reply.
func (s *soak) cutAfterCommit(reply string) {
	for _, network := range s.networks {
		network.cutAfterCommit(reply)
	}
	s.probe("all_orders")
	pgtest.Eventually(s.t, "a cut after COMMIT", func() bool { return slices.ContainsFunc(s.networks[:], (*network).wasCut) })
	for _, network := range s.networks {
		network.reconnect()
	}
}

// fillDisk replaces every daemon with one that can write only small files, and back.
func (s *soak) fillDisk(int, []string) {
	restartAll := func() {
		for i, daemon := range s.daemons {
			daemon.stop()
			s.start(i)
		}
	}
	roomy := s.confine
	s.confine = func(cmd *exec.Cmd) {
		if roomy != nil {
			roomy(cmd)
		}
		limitFileSize(cmd)
	}
	restartAll()
	s.waitForStorageFailure()
	s.confine = roomy
	restartAll()
}

func (s *soak) waitForStorageFailure() { s.waitForStory(s.probe("all_orders"), ".*storage_failed.*") }

// holdTransaction cancels, joins and links the batch's jobs in a transaction that
// outlasts a lease, and rolls it back.
func (s *soak) holdTransaction(_ int, batch []string) {
	tx := holdOpen(s.t, s.app, `
		SELECT pgexport.download_url(id),
		       pgexport.enqueue(jsonb_build_object(
		           'report', report, 'tenant_id', tenant_id, 'filters', filters, 'compression', compression, 'options', options)),
		       pgexport.cancel(id)
		FROM pgexport.export_jobs WHERE id = ANY ($1) AND finished_at IS NULL ORDER BY status DESC LIMIT 8`, batch)
	leaseOver := time.After(4 * time.Second)
	s.waitFor(s.probe("all_orders"), "done")
	<-leaseOver
	must(s.t, tx.Rollback(s.t.Context()))
}
