//go:build interop

package e2e

import (
	"strings"
	"sync"
	"testing"

	"pgexport/sql/pgtest"
)

// throughAPooler runs a burst of jobs, a cancel, a yield and a hand-back.
func (d *drill) throughAPooler(daemon *process) {
	d.t.Helper()
	d.set("yield_after = '300 ms', max_running = 3")
	for _, tenant := range []string{"a", "b", "c"} {
		d.insertMany(8, "all_orders", tenant)
	}
	d.waitUntilAllDone()
	if got := d.peaks(); got.All > 3 || got.Tenant > 2 || got.Job > 1 {
		d.t.Errorf("the most that ran at once is %+v", got)
	}

	id := d.midExport()
	d.app.Exec(d.t, "SELECT pgexport.cancel($1)", id)
	d.waitFor(id, "cancelled")
	d.waitUntilTidy()

	id = d.midExport()
	inBackground(d.t, d.dba, rewriteOrders)()
	d.waitForStory(id, "yield")
	d.gate.waitFor(1)
	daemon.stop()
	d.waitUntilTidy()

	d.gate.open()
	d.serve()
	d.expectFile(id, "yield shutdown done")
	if failed := pgtest.Value[int](d.t, d.app, "SELECT count(*) FROM pgexport.export_events WHERE kind = 'attempt_failed'"); failed > 0 {
		d.t.Errorf("%d attempts failed", failed)
	}
	if strings.Contains(daemon.log(), "will try again") {
		d.t.Error("one of the daemon's loops failed")
	}
}

func TestInteropPgBouncerWithADirectURL(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.env = []string{"PGEXPORT_DATABASE_URL=" + pgtest.PgBouncer(t, d.exporter).URL}
	daemon := d.serve("--direct-url", d.exporter.URL)

	daemon.waitForMetric("pgexport_listener_up", 1)
	d.throughAPooler(daemon)
}

func TestInteropPgBouncerAlone(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.env = []string{"PGEXPORT_DATABASE_URL=" + pgtest.PgBouncer(t, d.exporter).URL}
	daemon := d.serve()

	daemon.waitForLog("set --direct-url")
	daemon.waitForMetric("pgexport_listener_up", 0)
	d.throughAPooler(daemon)
}

func TestInteropConcurrentMigrationsThroughPgBouncer(t *testing.T) {
	t.Parallel()
	db := pgtest.Empty(t)
	env := []string{"DATABASE_URL=" + pgtest.PgBouncer(t, db).URL}

	var migrations sync.WaitGroup
	for range 8 {
		cmd := command(t, env, "migrate")
		migrations.Go(func() {
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("migrate: %v\n%s", err, output)
			}
		})
	}
	migrations.Wait()

	s := newSiteOn(t, db)
	s.loadOrders(100)
	s.serve()
	s.export(`{"report": "all_orders"}`)
}
