package links

import (
	"bytes"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
	"pgexport/sql/pgtest/jobtest"
)

func TestFromClickToFile(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(20_000)
	gate := s.GatedOrders(15_000)
	templates := t.TempDir()
	rig.Must(t, os.WriteFile(filepath.Join(templates, "progress.html"), []byte("{{.FileName}} wird erstellt"), 0o600))
	daemon := s.Serve("--parallel", "1", "--templates", templates)
	daemon.WaitForLog("public_url http://localhost:8080 does not lead to " + daemon.HTTP)
	s.Set("public_url = 'http://" + daemon.HTTP + "'")

	var id, link string
	rig.Must(t, s.App.Pool.QueryRow(t.Context(), `
		INSERT INTO pgexport.export_jobs (report, file_name) VALUES ('gated', 'Bestellungen')
		RETURNING id, pgexport.download_url(id)`).Scan(&id, &link))
	gate.WaitFor(1)
	if page, _ := rig.Fetch(t, link, http.StatusOK, "Accept", "text/html"); string(page) != "Bestellungen.csv wird erstellt" {
		t.Errorf("the page is %s", page)
	}
	if status, _ := rig.Fetch(t, link+"/status", http.StatusOK); !bytes.Contains(status, []byte(`"running"`)) {
		t.Errorf("the status is %s", status)
	}

	gate.Open()
	want := s.File(s.WaitFor(id, "done"))
	if got, _ := rig.Fetch(t, link, http.StatusOK); !bytes.Equal(got, want) {
		t.Error("the download differs from the file")
	}
	rig.Fetch(t, link+"0", http.StatusForbidden)

	daemon.WaitForMetric(`pgexport_downloads_total{code="403"}`, 1)
	if got := s.Events(id); got != "link_made queued started finished downloaded" {
		t.Errorf("the events are %q", got)
	}
	daemon.Stop()
	if strings.Contains(daemon.Log(), path.Base(link)) {
		t.Error("the log has the token")
	}
}

func TestAnyDaemonWithTheStoreServesALink(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(1000)
	maker := s.Serve()
	j := s.WaitFor(s.Insert(`{"report": "all_orders"}`), "done")
	link := s.Link(maker, j.ID)
	start, response := rig.Fetch(t, link, http.StatusPartialContent, "Range", "bytes=0-999")
	maker.Kill()

	rest, resumed := rig.Fetch(t, s.Serve().Via(link), http.StatusPartialContent, "Range", "bytes=1000-")
	if !bytes.Equal(append(start, rest...), s.File(j)) || resumed.Header.Get("ETag") != response.Header.Get("ETag") {
		t.Error("a download that resumed at another daemon differs from the file")
	}

	stranger := s.Serve("--storage", t.TempDir())
	stranger.WaitForLog("another daemon has a different store")
	rig.Fetch(t, stranger.Via(link), http.StatusServiceUnavailable)
	stranger.WaitForLog("give every daemon the same --storage")
}

func TestNoLinkOutlivesItsTimeOrItsFile(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(100)
	daemon := s.Serve("--lease", "4s")
	id := s.WaitFor(s.Insert(`{"report": "all_orders"}`), "done").ID
	brief := daemon.Via(pgtest.Value[string](t, s.App, "SELECT pgexport.download_url($1, '1 microsecond')", id))
	long := daemon.Via(pgtest.Value[string](t, s.App, "SELECT pgexport.download_url($1, '10 years')", id))
	rig.Fetch(t, brief, http.StatusGone)
	rig.Fetch(t, long, http.StatusOK)

	s.DBA.Exec(t, "UPDATE pgexport.export_jobs SET expires_at = now()")
	rig.Fetch(t, long, http.StatusGone)
	s.WaitFor(id, "expired")
	s.App.Exec(t, "SELECT pgexport.retry($1)", id)
	s.WaitFor(id, "done")
	rig.Fetch(t, long, http.StatusGone)
	rig.Fetch(t, s.Link(daemon, id), http.StatusOK)
}

func TestEraseLeavesNothingOfDoneQueuedAndRunningJobs(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(20_000)
	gate := s.GatedOrders(15_000)
	daemon := s.Serve("--parallel", "1")
	const personal = `"tenant_id": "42", "requested_by": "zoltan", "notify_email": "zoltan@example.com",
		"filters": {"email": {"ne": "zoltan@example.com"}}, "file_name": "zoltan", "metadata": {"name": "zoltan"}}`

	kept := s.WaitFor(s.Insert(`{"report": "orders", "tenant_id": "42", "requested_by": "maria"}`), "done")
	ids := []string{
		s.WaitFor(s.Insert(`{"report": "orders", `+personal), "done").ID,
		s.Insert(`{"report": "orders", "run_at": "2999-01-01", ` + personal),
		s.Insert(`{"report": "gated", ` + personal),
	}
	var links []string
	for _, id := range ids {
		links = append(links, daemon.Via(pgtest.Value[string](t, s.App, "SELECT pgexport.download_url($1, issued_to => 'zoltan')", id)))
	}
	rig.Fetch(t, links[0], http.StatusOK)
	gate.WaitFor(1)
	pgtest.Eventually(t, "the running job has a partial file", func() bool { return len(s.Stored()) == 3 })

	if n := pgtest.Value[int](t, s.App, "SELECT pgexport.erase('42', 'zoltan')"); n != 3 {
		t.Errorf("erased %d jobs, want 3", n)
	}
	for _, link := range links {
		rig.Fetch(t, link, http.StatusForbidden)
	}
	gate.WaitFor(0)
	s.WaitUntilTidy()
	daemon.Stop()

	if tables := jobtest.TablesHolding(t, s.DBA, "zoltan"); tables != nil || strings.Contains(daemon.Log(), "zoltan") {
		t.Errorf("the name is still in the log, or in %v", tables)
	}
	if stored := s.Stored(); len(stored) != 1 || len(s.File(kept)) == 0 {
		t.Errorf("the store has %v, want only the other user's file", stored)
	}
}

func TestServeNamesABadLinkOrNoticeFlag(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	for want, flags := range map[string][]string{
		"--http: ":         {"--http", "8080"},
		"--webhook-secret": {"--webhook-url", "http://127.0.0.1/hunter2"},
		"--mail-from":      {"--smtp-url", "smtp://a:hunter2@127.0.0.1"},
		"--templates: ":    {"--templates", "missing"},
	} {
		got := rig.Run(t, s.Environment(), append([]string{"serve"}, flags...)...)
		if got.Code == 0 || !strings.Contains(got.Stderr, want) || strings.Contains(got.Stderr, "hunter2") {
			t.Errorf("serve %v: want %q, got %+v", flags, want, got)
		}
	}
}
