package e2e

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
	"pgexport/sql/pgtest/jobtest"
)

// link makes a link to a job that leads to this daemon.
func (s *site) link(p *process, id string) string {
	s.t.Helper()
	return p.via(pgtest.Value[string](s.t, s.app, "SELECT pgexport.download_url($1)", id))
}

// via is the same link as a load balancer would send it to this daemon.
func (p *process) via(link string) string {
	return "http://" + p.HTTP + "/download/" + path.Base(link)
}

// fetch follows a link as a script would, and expects that status code.
func fetch(t testing.TB, link string, want int, header ...string) ([]byte, *http.Response) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, link, nil)
	must(t, err)
	if header != nil {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	if response.StatusCode != want {
		t.Fatalf("got %s, want %d: %.300s", response.Status, want, body)
	}
	return body, response
}

func TestFromClickToFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(20_000)
	gate := s.gatedOrders(15_000)
	templates := t.TempDir()
	must(t, os.WriteFile(filepath.Join(templates, "progress.html"), []byte("{{.FileName}} wird erstellt"), 0o600))
	daemon := s.serve("--parallel", "1", "--templates", templates)
	daemon.waitForLog("public_url http://localhost:8080 does not lead to " + daemon.HTTP)
	s.set("public_url = 'http://" + daemon.HTTP + "'")

	var id, link string
	must(t, s.app.Pool.QueryRow(t.Context(), `
		INSERT INTO pgexport.export_jobs (report, file_name) VALUES ('gated', 'Bestellungen')
		RETURNING id, pgexport.download_url(id)`).Scan(&id, &link))
	gate.waitFor(1)
	if page, _ := fetch(t, link, http.StatusOK, "Accept", "text/html"); string(page) != "Bestellungen.csv wird erstellt" {
		t.Errorf("the page is %s", page)
	}
	if status, _ := fetch(t, link+"/status", http.StatusOK); !bytes.Contains(status, []byte(`"running"`)) {
		t.Errorf("the status is %s", status)
	}

	gate.open()
	want := s.file(s.waitFor(id, "done"))
	if got, _ := fetch(t, link, http.StatusOK); !bytes.Equal(got, want) {
		t.Error("the download differs from the file")
	}
	fetch(t, link+"0", http.StatusForbidden)

	daemon.waitForMetric(`pgexport_downloads_total{code="403"}`, 1)
	if got := s.events(id); got != "link_made queued started finished downloaded" {
		t.Errorf("the events are %q", got)
	}
	daemon.stop()
	if strings.Contains(daemon.log(), path.Base(link)) {
		t.Error("the log has the token")
	}
}

func TestAnyDaemonWithTheStoreServesALink(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(1000)
	maker := s.serve()
	j := s.waitFor(s.insert(`{"report": "all_orders"}`), "done")
	link := s.link(maker, j.ID)
	start, response := fetch(t, link, http.StatusPartialContent, "Range", "bytes=0-999")
	maker.kill()

	rest, resumed := fetch(t, s.serve().via(link), http.StatusPartialContent, "Range", "bytes=1000-")
	if !bytes.Equal(append(start, rest...), s.file(j)) || resumed.Header.Get("ETag") != response.Header.Get("ETag") {
		t.Error("a download that resumed at another daemon differs from the file")
	}

	stranger := s.serve("--storage", t.TempDir())
	stranger.waitForLog("another daemon has a different store")
	fetch(t, stranger.via(link), http.StatusServiceUnavailable)
	stranger.waitForLog("give every daemon the same --storage")
}

func TestNoLinkOutlivesItsTimeOrItsFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(100)
	daemon := s.serve("--lease", "4s")
	id := s.waitFor(s.insert(`{"report": "all_orders"}`), "done").ID
	brief := daemon.via(pgtest.Value[string](t, s.app, "SELECT pgexport.download_url($1, '1 microsecond')", id))
	long := daemon.via(pgtest.Value[string](t, s.app, "SELECT pgexport.download_url($1, '10 years')", id))
	fetch(t, brief, http.StatusGone)
	fetch(t, long, http.StatusOK)

	s.dba.Exec(t, "UPDATE pgexport.export_jobs SET expires_at = now()")
	fetch(t, long, http.StatusGone)
	s.waitFor(id, "expired")
	s.app.Exec(t, "SELECT pgexport.retry($1)", id)
	s.waitFor(id, "done")
	fetch(t, long, http.StatusGone)
	fetch(t, s.link(daemon, id), http.StatusOK)
}

func TestEraseLeavesNothingOfDoneQueuedAndRunningJobs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(20_000)
	gate := s.gatedOrders(15_000)
	daemon := s.serve("--parallel", "1")
	const personal = `"tenant_id": "42", "requested_by": "zoltan", "notify_email": "zoltan@example.com",
		"filters": {"email": {"ne": "zoltan@example.com"}}, "file_name": "zoltan", "metadata": {"name": "zoltan"}}`

	kept := s.waitFor(s.insert(`{"report": "orders", "tenant_id": "42", "requested_by": "maria"}`), "done")
	ids := []string{
		s.waitFor(s.insert(`{"report": "orders", `+personal), "done").ID,
		s.insert(`{"report": "orders", "run_at": "2999-01-01", ` + personal),
		s.insert(`{"report": "gated", ` + personal),
	}
	var links []string
	for _, id := range ids {
		links = append(links, daemon.via(pgtest.Value[string](t, s.app, "SELECT pgexport.download_url($1, issued_to => 'zoltan')", id)))
	}
	fetch(t, links[0], http.StatusOK)
	gate.waitFor(1)
	pgtest.Eventually(t, "the running job has a partial file", func() bool { return len(s.stored()) == 3 })

	if n := pgtest.Value[int](t, s.app, "SELECT pgexport.erase('42', 'zoltan')"); n != 3 {
		t.Errorf("erased %d jobs, want 3", n)
	}
	for _, link := range links {
		fetch(t, link, http.StatusForbidden)
	}
	gate.waitFor(0)
	s.waitUntilTidy()
	daemon.stop()

	if tables := jobtest.TablesHolding(t, s.dba, "zoltan"); tables != nil || strings.Contains(daemon.log(), "zoltan") {
		t.Errorf("the name is still in the log, or in %v", tables)
	}
	if stored := s.stored(); len(stored) != 1 || len(s.file(kept)) == 0 {
		t.Errorf("the store has %v, want only the other user's file", stored)
	}
}

func TestServeNamesABadDeliveryFlag(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for want, flags := range map[string][]string{
		"--http: ":         {"--http", "8080"},
		"--webhook-secret": {"--webhook-url", "http://127.0.0.1/hunter2"},
		"--mail-from":      {"--smtp-url", "smtp://a:hunter2@127.0.0.1"},
		"--templates: ":    {"--templates", "missing"},
	} {
		got := pgexport(t, s.environment(), append([]string{"serve"}, flags...)...)
		if got.code == 0 || !strings.Contains(got.stderr, want) || strings.Contains(got.stderr, "hunter2") {
			t.Errorf("serve %v: want %q, got %+v", flags, want, got)
		}
	}
}
