package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func dump(t *testing.T, db *pgtest.DB, file string, flags ...string) {
	t.Helper()
	args := append(flags, "--no-owner", "--file", file, db.URL)
	if output, err := exec.CommandContext(t.Context(), pgtest.Program(t, "pg_dump"), args...).CombinedOutput(); err != nil {
		t.Fatalf("pg_dump: %v\n%s", err, output)
	}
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
