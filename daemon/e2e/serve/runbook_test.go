package e2e

import (
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

// runbookSQL returns the sql blocks under a heading of the runbook.
func runbookSQL(t *testing.T, heading string) (blocks []string) {
	t.Helper()
	page, err := os.ReadFile("../../docs/runbook.md")
	must(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```sql\n(.*?);\n```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, block[1])
	}
	if blocks == nil {
		t.Fatalf("the runbook has no SQL under %q", heading)
	}
	return blocks
}

func TestRunbookForALostStore(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(10)
	first := s.serve()
	lost := s.waitFor(s.insert(`{"report": "all_orders"}`), "done").ID
	first.stop()
	s.dba.Exec(t, "UPDATE pgexport.export_jobs SET expires_at = now() - interval '1 hour'")

	s.storage = t.TempDir()
	daemon := s.serve()
	kept := s.waitFor(s.insert(`{"report": "all_orders"}`), "done").ID
	daemon.waitForMetric("pgexport_overdue_files", 1)

	steps := runbookSQL(t, "A store is gone for good")
	store := pgtest.Value[string](t, s.dba, "SELECT store_id FROM ("+steps[0]+") AS found")
	if orphan := pgtest.Value[string](t, s.dba,
		"SELECT store_id FROM ("+runbookSQL(t, "Overdue files")[0]+") AS found WHERE NOT has_a_daemon"); orphan != store {
		t.Errorf("the overdue file is in %q, and the lost store is %q", orphan, store)
	}
	s.dba.Exec(t, strings.ReplaceAll(steps[1], "STORE_ID", store))

	daemon.waitForMetric("pgexport_overdue_files", 0)
	if left := pgtest.Value[int](t, s.dba, "SELECT count(*) FROM pgexport.loose_files"); left > 0 {
		t.Errorf("%d loose files will become overdue", left)
	}
	fetch(t, s.link(daemon, lost), http.StatusGone)
	fetch(t, s.link(daemon, kept), http.StatusOK)
	s.app.Exec(t, "SELECT pgexport.retry($1)", lost)
	s.file(s.waitFor(lost, "done"))
}

func TestRunbookFindsWhoHoldsAStaleJob(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(10)
	s.insert(`{"report": "all_orders"}`)
	s.exporter.Exec(t, "SELECT pgexport.claim_job('dead', 'store', '0')")
	holder := holdOpen(t, s.dba.Super(t), "UPDATE pgexport.export_jobs SET priority = 1").Conn().PgConn().PID()

	found := pgtest.Value[string](t, s.dba, "SELECT pid::text FROM ("+runbookSQL(t, "Stale jobs")[0]+") AS found")
	if found != strconv.Itoa(int(holder)) {
		t.Errorf("the runbook blames backend %s, and %d has the lock", found, holder)
	}
}
