//go:build interop

package fault

import (
	"strings"
	"sync"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

// throughAPooler runs a burst of jobs, a cancel, a yield and a hand-back.
func throughAPooler(d *rig.Drill, daemon *rig.Process) {
	d.T.Helper()
	d.Set("yield_after = '300 ms', max_running = 3")
	for _, tenant := range []string{"a", "b", "c"} {
		d.InsertMany(8, "all_orders", tenant)
	}
	d.WaitUntilAllDone()
	if got := d.Peaks(); got.All > 3 || got.Tenant > 2 || got.Job > 1 {
		d.T.Errorf("the most that ran at once is %+v", got)
	}

	id := d.MidExport()
	d.App.Exec(d.T, "SELECT pgexport.cancel($1)", id)
	d.WaitFor(id, "cancelled")
	d.WaitUntilTidy()

	id = d.MidExport()
	rig.InBackground(d.T, d.DBA, rewriteOrders)()
	d.WaitForStory(id, "yield")
	d.Gate.WaitFor(1)
	daemon.Stop()
	d.WaitUntilTidy()

	d.Gate.Open()
	d.Serve()
	d.ExpectFile(id, "yield shutdown done")
	if failed := pgtest.Value[int](d.T, d.App, "SELECT count(*) FROM pgexport.export_events WHERE kind = 'attempt_failed'"); failed > 0 {
		d.T.Errorf("%d attempts failed", failed)
	}
	if strings.Contains(daemon.Log(), "will try again") {
		d.T.Error("one of the daemon's loops failed")
	}
}

func TestInteropPgBouncerWithADirectURL(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	d.Env = []string{"PGEXPORT_DATABASE_URL=" + pgtest.PgBouncer(t, d.Exporter).URL}
	daemon := d.Serve("--direct-url", d.Exporter.URL)

	daemon.WaitForMetric("pgexport_listener_up", 1)
	throughAPooler(d, daemon)
}

func TestInteropPgBouncerAlone(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	d.Env = []string{"PGEXPORT_DATABASE_URL=" + pgtest.PgBouncer(t, d.Exporter).URL}
	daemon := d.Serve()

	daemon.WaitForLog("set --direct-url")
	daemon.WaitForMetric("pgexport_listener_up", 0)
	throughAPooler(d, daemon)
}

func TestInteropConcurrentMigrationsThroughPgBouncer(t *testing.T) {
	t.Parallel()
	db := pgtest.Empty(t)
	env := []string{"DATABASE_URL=" + pgtest.PgBouncer(t, db).URL}

	var migrations sync.WaitGroup
	for range 8 {
		cmd := rig.Command(t, env, "migrate")
		migrations.Go(func() {
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("migrate: %v\n%s", err, output)
			}
		})
	}
	migrations.Wait()

	s := rig.NewSiteOn(t, db)
	s.LoadOrders(100)
	s.Serve()
	s.Export(`{"report": "all_orders"}`)
}
