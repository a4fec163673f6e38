package serve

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

	"pgexport/daemon/e2e/rig"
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
	s := rig.NewSite(t)
	s.LoadOrders(200)
	gate := s.GatedOrders(100)
	s.Set("retention = '100 years', history = '100 years', max_running = 5")
	daemon := s.Serve("--lease", "5s")

	var links []string
	for _, request := range []string{`"compression": "gzip"`, `"format": "xlsx"`, `"format": "jsonl"`, `"format": "parquet"`} {
		id := s.Insert(`{"report": "orders", "tenant_id": "42", "filters": {"status": "paid"}, ` + request + `}`)
		link := pgtest.Value[string](t, s.App, "SELECT pgexport.download_url($1, '100 years')", id)
		links = append(links, path.Base(link)+" "+s.WaitFor(id, "done").FileSHA256+"\n")
	}
	s.WaitFor(pgtest.Value[string](t, s.DBA, "INSERT INTO pgexport.export_jobs (query) VALUES ('SELECT 1/0') RETURNING id"), "failed")
	expired := s.WaitFor(s.Insert(`{"report": "all_orders"}`), "done").ID
	s.DBA.Exec(t, "UPDATE pgexport.export_jobs SET expires_at = now() WHERE id = $1", expired)
	s.WaitFor(expired, "expired")
	s.Insert(`{"report": "gated"}`)
	gate.WaitFor(1)
	daemon.Kill()
	s.App.Exec(t, "SELECT pgexport.cancel($1)", s.Insert(`{"report": "all_orders"}`))
	s.Insert(`{"report": "orders", "tenant_id": "42", "order_by": ["total desc"], "options": {"decimal": ","}}`)

	rig.Must(t, os.CopyFS(filepath.Join(dir, "store"), os.DirFS(s.Storage)))
	rig.Must(t, os.WriteFile(filepath.Join(dir, "links.txt"), []byte(strings.Join(links, "")), 0o600))
	dump(t, s.DBA, filepath.Join(dir, "dump.sql"), "--no-privileges")
}

// This build's own data goes through pg_dump and back, as each release's does.
func TestReleasedDataOpens(t *testing.T) {
	t.Parallel()
	current := filepath.Join(t.TempDir(), "current")
	capture(t, current)
	if *keepRelease != "" {
		rig.Must(t, os.CopyFS(filepath.Join("testdata", "releases", *keepRelease), os.DirFS(current)))
	}

	released, err := filepath.Glob("testdata/releases/*")
	rig.Must(t, err)
	for _, dir := range append(released, current) {
		t.Run(filepath.Base(dir), func(t *testing.T) { openCapture(t, dir) })
	}
}

func openCapture(t *testing.T, dir string) {
	db := pgtest.Empty(t)
	db.Psql(t, "--file", filepath.Join(dir, "dump.sql"))
	if got := rig.Run(t, nil, "migrate", "--database-url", db.URL); got.Code != 0 {
		t.Fatalf("migrate: %+v", got)
	}
	s := rig.NewSiteOn(t, db)
	// The dump has no grants, which left every function open to PUBLIC.
	if pgtest.Value[bool](t, db, "SELECT has_function_privilege('public', 'pgexport.level_adhoc()', 'EXECUTE')") {
		t.Error("PUBLIC has the adhoc level")
	}
	db.Exec(t, "GRANT SELECT ON ALL TABLES IN SCHEMA public TO "+s.Exporter.User)
	rig.Must(t, os.CopyFS(s.Storage, os.DirFS(filepath.Join(dir, "store"))))
	daemon := s.Serve()

	links, err := os.ReadFile(filepath.Join(dir, "links.txt"))
	rig.Must(t, err)
	for line := range strings.Lines(string(links)) {
		token, hash, _ := strings.Cut(strings.TrimSpace(line), " ")
		response, err := http.Get("http://" + daemon.HTTP + "/download/" + token)
		rig.Must(t, err)
		content, err := io.ReadAll(response.Body)
		rig.Must(t, err)
		if got := fmt.Sprintf("%x", sha256.Sum256(content)); got != hash {
			t.Errorf("an old link gave %s, with the hash %s and not %s", response.Status, got, hash)
		}
	}

	pgtest.Eventually(t, "the queued and the running job are done, and the rest as they were", func() bool {
		return pgtest.Value[string](t, s.App, "SELECT string_agg(status, ' ' ORDER BY created_at) FROM pgexport.export_jobs") ==
			"done done done done failed expired done cancelled done"
	})
	if pgtest.Value[int](t, s.App, "SELECT max_running FROM pgexport.export_settings") != 5 {
		t.Error("a setting was lost")
	}
	s.WaitUntilTidy()
}

func TestASchemaOnlyRestoreWorksWithTheDefaults(t *testing.T) {
	t.Parallel()
	original := rig.NewSite(t)
	original.LoadOrders(10)
	original.Set("paused = true")
	schema := filepath.Join(t.TempDir(), "schema.sql")
	dump(t, original.DBA, schema, "--schema-only")

	db := pgtest.Empty(t)
	db.Psql(t, "--file", schema)
	s := rig.NewSiteOn(t, db)
	s.LoadOrders(1000)
	if got := rig.Run(t, nil, "migrate", "--database-url", db.URL); got.Code != 0 {
		t.Fatalf("migrate: %+v", got)
	}
	s.Serve()
	s.Export(`{"report": "orders", "tenant_id": "42"}`)

	if !pgtest.Value[bool](t, s.App, "SELECT retry_backoff = '200 ms' AND max_running = 8 FROM pgexport.export_settings") {
		t.Error("want the default settings, with the one that was changed after the restore")
	}
	if !pgtest.Value[bool](t, db, "SELECT has_table_privilege($1, 'pgexport.export_jobs', 'INSERT')", original.App.User) {
		t.Error("the application lost its level")
	}
}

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
		rig.Must(t, err)
		// Backslash lines hold a key that is new in each dump.
		return regexp.MustCompile(`(?m)^\\.*$`).ReplaceAllString(string(text), "")
	}
	before := everything()

	rig.Run(t, nil, "migrate", "--database-url", db.URL)
	db.Exec(t, "SELECT pgexport.grant_access($1, 'daemon')", exporter.User)
	db.Exec(t, `
		INSERT INTO pgexport.export_reports (name, source) VALUES ('orders', 'orders');
		INSERT INTO pgexport.export_jobs (report) VALUES ('orders')`)
	rig.Run(t, nil, "serve", "--once", "--database-url", exporter.URL)
	if status := pgtest.Value[string](t, db, "SELECT status FROM pgexport.export_jobs"); status != "done" {
		t.Fatalf("the job is %s", status)
	}

	db.Exec(t, "DROP SCHEMA pgexport CASCADE")
	if after := everything(); after != before {
		t.Errorf("the database is not as it was:\n%s", after)
	}
}
