package e2e

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

var keepRelease = flag.String("keep-release", "", "save this build's rows and files in testdata/releases, under this name")

func dump(t *testing.T, db *pgtest.DB, file string, flags ...string) {
	t.Helper()
	args := append(flags, "--no-owner", "--file", file, db.URL)
	if output, err := exec.CommandContext(t.Context(), pgtest.Program(t, "pg_dump"), args...).CombinedOutput(); err != nil {
		t.Fatalf("pg_dump: %v\n%s", err, output)
	}
}

// capture fills an installation with jobs in every status, and saves its
// database, its store and a link to each file in dir.
func capture(t *testing.T, dir string) {
	s := newSite(t)
	s.loadOrders(200)
	gate := s.gatedOrders(100)
	s.set("retention = '100 years', history = '100 years', max_running = 5")
	daemon := s.serve("--lease", "5s")

	var links []string
	for _, request := range []string{`"compression": "gzip"`, `"format": "xlsx"`, `"format": "jsonl"`, `"format": "parquet"`} {
		id := s.insert(`{"report": "orders", "tenant_id": "42", "filters": {"status": "paid"}, ` + request + `}`)
		link := pgtest.Value[string](t, s.app, "SELECT pgexport.download_url($1, '100 years')", id)
		links = append(links, path.Base(link)+" "+s.waitFor(id, "done").FileSHA256+"\n")
	}
	s.waitFor(pgtest.Value[string](t, s.dba, "INSERT INTO pgexport.export_jobs (query) VALUES ('SELECT 1/0') RETURNING id"), "failed")
	expired := s.waitFor(s.insert(`{"report": "all_orders"}`), "done").ID
	s.dba.Exec(t, "UPDATE pgexport.export_jobs SET expires_at = now() WHERE id = $1", expired)
	s.waitFor(expired, "expired")
	s.insert(`{"report": "gated"}`)
	gate.waitFor(1)
	daemon.kill()
	s.app.Exec(t, "SELECT pgexport.cancel($1)", s.insert(`{"report": "all_orders"}`))
	s.insert(`{"report": "orders", "tenant_id": "42", "order_by": ["total desc"], "options": {"decimal": ","}}`)

	must(t, os.CopyFS(filepath.Join(dir, "store"), os.DirFS(s.storage)))
	must(t, os.WriteFile(filepath.Join(dir, "links.txt"), []byte(strings.Join(links, "")), 0o600))
	dump(t, s.dba, filepath.Join(dir, "dump.sql"), "--no-privileges")
}

// This build's own data goes through pg_dump and back, as each release's does.
func TestReleasedDataOpens(t *testing.T) {
	t.Parallel()
	current := filepath.Join(t.TempDir(), "current")
	capture(t, current)
	if *keepRelease != "" {
		must(t, os.CopyFS(filepath.Join("testdata", "releases", *keepRelease), os.DirFS(current)))
	}

	released, err := filepath.Glob("testdata/releases/*")
	must(t, err)
	for _, dir := range append(released, current) {
		t.Run(filepath.Base(dir), func(t *testing.T) { openCapture(t, dir) })
	}
}

func openCapture(t *testing.T, dir string) {
	db := pgtest.Empty(t)
	db.Psql(t, "--file", filepath.Join(dir, "dump.sql"))
	if got := pgexport(t, nil, "migrate", "--database-url", db.URL); got.code != 0 {
		t.Fatalf("migrate: %+v", got)
	}
	s := newSiteOn(t, db)
	// The dump has no grants, which left every function open to PUBLIC.
	if pgtest.Value[bool](t, db, "SELECT has_function_privilege('public', 'pgexport.level_adhoc()', 'EXECUTE')") {
		t.Error("PUBLIC has the adhoc level")
	}
	db.Exec(t, "GRANT SELECT ON ALL TABLES IN SCHEMA public TO "+s.exporter.User)
	must(t, os.CopyFS(s.storage, os.DirFS(filepath.Join(dir, "store"))))
	daemon := s.serve()

	links, err := os.ReadFile(filepath.Join(dir, "links.txt"))
	must(t, err)
	for line := range strings.Lines(string(links)) {
		token, hash, _ := strings.Cut(strings.TrimSpace(line), " ")
		response, err := http.Get("http://" + daemon.HTTP + "/download/" + token)
		must(t, err)
		content, err := io.ReadAll(response.Body)
		must(t, err)
		if got := fmt.Sprintf("%x", sha256.Sum256(content)); got != hash {
			t.Errorf("an old link gave %s, with the hash %s and not %s", response.Status, got, hash)
		}
	}

	pgtest.Eventually(t, "the queued and the running job are done, and the rest as they were", func() bool {
		return pgtest.Value[string](t, s.app, "SELECT string_agg(status, ' ' ORDER BY created_at) FROM pgexport.export_jobs") ==
			"done done done done failed expired done cancelled done"
	})
	if pgtest.Value[int](t, s.app, "SELECT max_running FROM pgexport.export_settings") != 5 {
		t.Error("a setting was lost")
	}
	s.waitUntilTidy()
}

func TestASchemaOnlyRestoreWorksWithTheDefaults(t *testing.T) {
	t.Parallel()
	original := newSite(t)
	original.loadOrders(10)
	original.set("paused = true")
	schema := filepath.Join(t.TempDir(), "schema.sql")
	dump(t, original.dba, schema, "--schema-only")

	db := pgtest.Empty(t)
	db.Psql(t, "--file", schema)
	s := newSiteOn(t, db)
	s.loadOrders(1000)
	if got := pgexport(t, nil, "migrate", "--database-url", db.URL); got.code != 0 {
		t.Fatalf("migrate: %+v", got)
	}
	s.serve()
	s.export(`{"report": "orders", "tenant_id": "42"}`)

	if !pgtest.Value[bool](t, s.app, "SELECT retry_backoff = '200 ms' AND max_running = 8 FROM pgexport.export_settings") {
		t.Error("want the default settings, with the one that was changed after the restore")
	}
	if !pgtest.Value[bool](t, db, "SELECT has_table_privilege($1, 'pgexport.export_jobs', 'INSERT')", original.app.User) {
		t.Error("the application lost its level")
	}
}

func TestARollingRestartUnderLoadCostsNoAttempt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(12_000)
	gate := s.gatedOrders(6000)
	daemons := []*process{s.serve("--workers", "2"), s.serve("--workers", "2")}
	want := s.export(`{"report": "all_orders"}`)

	var ids []string
	for range 8 {
		ids = append(ids, s.insert(`{"report": "gated"}`))
	}
	for i, old := range daemons {
		old.waitForMetric("pgexport_workers_busy", 2)
		daemons[i] = s.serve("--workers", "2")
		old.stop()
		ids = append(ids, s.insert(`{"report": "gated"}`))
	}
	gate.open()

	for _, id := range ids {
		if j := s.waitFor(id, "done"); j.Attempts != 1 || !bytes.Equal(s.file(j), want) {
			t.Errorf("a job took %d attempts, or its file differs: %s", j.Attempts, s.events(id))
		}
	}
	if n := pgtest.Value[int](t, s.app, "SELECT count(*) FROM pgexport.export_events WHERE detail ->> 'reason' = 'shutdown'"); n < 4 {
		t.Errorf("%d jobs were handed back, want at least 4", n)
	}
	s.waitUntilTidy()
}

func TestDroppingTheSchemaUninstalls(t *testing.T) {
	t.Parallel()
	db := pgtest.Empty(t)
	db.LoadOrders(t, 100)
	exporter := db.Role(t, "exporter")
	db.Exec(t, "GRANT SELECT ON orders TO "+exporter.User)
	everything := func() string {
		file := filepath.Join(t.TempDir(), "dump.sql")
		dump(t, db, file)
		text, err := os.ReadFile(file)
		must(t, err)
		// Backslash lines hold a key that is new in each dump.
		return regexp.MustCompile(`(?m)^\\.*$`).ReplaceAllString(string(text), "")
	}
	before := everything()

	pgexport(t, nil, "migrate", "--database-url", db.URL)
	db.Exec(t, "SELECT pgexport.grant_access($1, 'daemon')", exporter.User)
	db.Exec(t, `
		INSERT INTO pgexport.export_reports (name, source) VALUES ('orders', 'orders');
		INSERT INTO pgexport.export_jobs (report) VALUES ('orders')`)
	pgexport(t, nil, "serve", "--once", "--database-url", exporter.URL)
	if status := pgtest.Value[string](t, db, "SELECT status FROM pgexport.export_jobs"); status != "done" {
		t.Fatalf("the job is %s", status)
	}

	db.Exec(t, "DROP SCHEMA pgexport CASCADE")
	if after := everything(); after != before {
		t.Errorf("the database is not as it was:\n%s", after)
	}
}
