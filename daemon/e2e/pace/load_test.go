package pace

import (
	"context"
	"sync"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

// use keeps a few of the application's sessions at work until stop is called.
func use(t *testing.T, db *pgtest.DB) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var sessions sync.WaitGroup
	for range 4 {
		conn := db.Conn(t)
		sessions.Go(func() {
			for err := error(nil); err == nil; {
				_, err = conn.Exec(ctx, "SELECT pg_sleep(0.05)")
			}
		})
	}
	stop = func() { cancel(); sessions.Wait() }
	t.Cleanup(stop)
	return stop
}

// wantExportsToYield runs a job on each of two daemons, which have no grant beyond their level.
// They must slow down for the application on source, and not for each other.
func wantExportsToYield(t *testing.T, s *site, source *pgtest.DB, flags ...string) {
	s.Set("pace = true")
	stop := use(t, source)
	flags = append(flags, "--workers=1")
	s.Serve(flags...)
	s.Serve(flags...)

	ids := []string{s.Insert(longJob), s.Insert(longJob)}
	slowed := map[string]bool{}
	pgtest.Eventually(t, "both jobs have been slowed", func() bool {
		for _, id := range pgtest.Value[[]string](t, s.App, "SELECT ARRAY(SELECT id::text FROM pgexport.export_running WHERE pace < 1)") {
			slowed[id] = true
		}
		return len(slowed) == len(ids)
	})
	stop()
	rig.WaitUntilTrue(t, s.App, "SELECT count(*) = 2 FROM pgexport.export_running WHERE pace = 1")

	s.gate.Open()
	for _, id := range ids {
		s.wantEveryRow(s.File(s.WaitFor(id, "done")))
		s.ExpectStory(id, "done")
	}
}

func TestExportsYieldToTheApplication(t *testing.T) {
	t.Parallel()
	s := newSite(t, pgtest.NewServer(t).New(t))
	wantExportsToYield(t, s, s.App)
}

func TestExportsYieldToAReplicasSessions(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t, "autovacuum=off")
	s := newSite(t, primary.New(t))
	replica := primary.Replica(t)
	s.gate = rig.ShutGate(t, s.DBA.On(replica))
	wantExportsToYield(t, s, s.App.On(replica), "--source-url", s.Exporter.On(replica).URL)
}
