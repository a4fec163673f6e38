package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgexport/sql/pgtest"
)

func TestFilesExpireAndThenTheirJobsGo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(100)
	s.dba.Exec(t, "UPDATE pgexport.export_reports SET retention = '100 ms' WHERE name = 'orders'")
	s.serve()

	kept := s.waitFor(s.insert(`{"report": "all_orders"}`), "done")
	expired := s.waitFor(s.insert(`{"report": "orders", "tenant_id": "42"}`), "expired")
	s.waitUntilTidy()
	if events := s.events(expired.ID); events != "queued started finished expired" || expired.FileLocation != "" {
		t.Errorf("the events are %q, and the row is %+v", events, expired)
	}

	// More than two of the janitor's batches.
	s.app.Exec(t, `
		INSERT INTO pgexport.export_jobs (report, run_at) SELECT 'all_orders', '2999-01-01' FROM generate_series(1, 1100);
		SELECT pgexport.cancel(id) FROM pgexport.export_jobs WHERE status = 'queued'`)
	s.set("history = '0'")
	waitUntilTrue(t, s.app, `
		SELECT ARRAY(SELECT id FROM pgexport.export_jobs UNION SELECT job_id FROM pgexport.export_events) = ARRAY[$1::uuid]`, kept.ID)
	s.file(kept)
}

func TestTheJanitorRemovesOnlyItsOwnFiles(t *testing.T) {
	t.Parallel()
	ours, theirs := newSite(t), newSite(t)
	theirs.storage = ours.storage
	for _, s := range []*site{ours, theirs} {
		s.loadOrders(100)
		s.serve()
	}
	stray := filepath.Join(ours.storage, "notes.csv.partial")
	must(t, os.WriteFile(stray, nil, 0o600))
	spared := theirs.waitFor(theirs.insert(`{"report": "all_orders"}`), "done")

	ours.set("retention = '100 ms'")
	ours.waitFor(ours.insert(`{"report": "all_orders"}`), "expired")
	pgtest.Eventually(t, "the expired file goes", func() bool { return len(ours.stored()) <= 2 })

	theirs.file(spared)
	if !slices.Contains(ours.stored(), stray) {
		t.Error("the janitor removed a file that no job made")
	}
}
