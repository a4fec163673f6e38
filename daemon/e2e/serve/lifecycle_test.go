package serve

import (
	"bytes"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func TestARollingRestartUnderLoadCostsNoAttempt(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(12_000)
	gate := s.GatedOrders(6000)
	daemons := []*rig.Process{s.Serve("--workers", "2"), s.Serve("--workers", "2")}
	want := s.Export(`{"report": "all_orders"}`)

	var ids []string
	for range 8 {
		ids = append(ids, s.Insert(`{"report": "gated"}`))
	}
	for i, old := range daemons {
		old.WaitForMetric("pgexport_workers_busy", 2)
		daemons[i] = s.Serve("--workers", "2")
		old.Stop()
		ids = append(ids, s.Insert(`{"report": "gated"}`))
	}
	gate.Open()

	for _, id := range ids {
		if j := s.WaitFor(id, "done"); j.Attempts != 1 || !bytes.Equal(s.File(j), want) {
			t.Errorf("a job took %d attempts, or its file differs: %s", j.Attempts, s.Events(id))
		}
	}
	if n := pgtest.Value[int](t, s.App, "SELECT count(*) FROM pgexport.export_events WHERE detail ->> 'reason' = 'shutdown'"); n < 4 {
		t.Errorf("%d jobs were handed back, want at least 4", n)
	}
	s.WaitUntilTidy()
}
