package serve

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func TestFilesExpireAndThenTheirJobsGo(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(100)
	s.DBA.Exec(t, "UPDATE pgexport.export_reports SET retention = '100 ms' WHERE name = 'orders'")
	s.Serve()

	kept := s.WaitFor(s.Insert(`{"report": "all_orders"}`), "done")
	expired := s.WaitFor(s.Insert(`{"report": "orders", "tenant_id": "42"}`), "expired")
	s.WaitUntilTidy()
	if events := s.Events(expired.ID); events != "queued started finished expired" || expired.FileLocation != "" {
		t.Errorf("the events are %q, and the row is %+v", events, expired)
	}

	// More than two of the janitor's batches.
	s.App.Exec(t, `
		INSERT INTO pgexport.export_jobs (report, run_at) SELECT 'all_orders', '2999-01-01' FROM generate_series(1, 1100);
		SELECT pgexport.cancel(id) FROM pgexport.export_jobs WHERE status = 'queued'`)
	s.Set("history = '0'")
	rig.WaitUntilTrue(t, s.App, `
		SELECT ARRAY(SELECT id FROM pgexport.export_jobs UNION SELECT job_id FROM pgexport.export_events) = ARRAY[$1::uuid]`, kept.ID)
	s.File(kept)
}

func TestTheJanitorRemovesOnlyItsOwnFiles(t *testing.T) {
	t.Parallel()
	ours, theirs := rig.NewSite(t), rig.NewSite(t)
	theirs.Storage = ours.Storage
	for _, s := range []*rig.Site{ours, theirs} {
		s.LoadOrders(100)
		s.Serve()
	}
	stray := filepath.Join(ours.Storage, "notes.csv.partial")
	rig.Must(t, os.WriteFile(stray, nil, 0o600))
	spared := theirs.WaitFor(theirs.Insert(`{"report": "all_orders"}`), "done")

	ours.Set("retention = '100 ms'")
	ours.WaitFor(ours.Insert(`{"report": "all_orders"}`), "expired")
	pgtest.Eventually(t, "the expired file goes", func() bool { return len(ours.Stored()) <= 2 })

	theirs.File(spared)
	if !slices.Contains(ours.Stored(), stray) {
		t.Error("the janitor removed a file that no job made")
	}
}
