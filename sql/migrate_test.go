package sql_test

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"pgexport/sql"
	"pgexport/sql/pgtest"
)

// outdate makes the next Migrate replace every function, as an upgrade does.
func outdate(t *testing.T, db *pgtest.DB) {
	t.Helper()
	db.Exec(t, `DO $$ BEGIN EXECUTE format(
		'CREATE OR REPLACE FUNCTION pgexport.schema_version(OUT version integer, OUT checksum text) LANGUAGE sql AS %L',
		format('SELECT %s, ''old''', (pgexport.schema_version()).version)); END $$`)
}

func mustMigrate(t *testing.T, db *pgtest.DB) {
	t.Helper()
	if err := sql.Migrate(t.Context(), db.Conn(t)); err != nil {
		t.Fatal(err)
	}
}

func TestManyMigrateAtOnce(t *testing.T) {
	t.Parallel()
	db := pgtest.Empty(t)
	var migrators errgroup.Group
	for range 8 {
		conn := db.Conn(t)
		migrators.Go(func() error { return sql.Migrate(t.Context(), conn) })
	}
	if err := migrators.Wait(); err != nil {
		t.Fatal(err)
	}
	if got := pgtest.Value[int](t, db, "SELECT version FROM pgexport.schema_version()"); got != sql.Version() {
		t.Errorf("the schema is at version %d, want %d", got, sql.Version())
	}
}

func TestMigrateNeedsOnlyASchemaOfItsOwn(t *testing.T) {
	t.Parallel()
	db := pgtest.Empty(t)
	owner := db.Role(t, "owner")
	if err := sql.Migrate(t.Context(), owner.Conn(t)); err == nil || !strings.Contains(err.Error(), "CREATE on the database") {
		t.Fatalf("with no privilege: %v", err)
	}
	db.Exec(t, "CREATE SCHEMA pgexport AUTHORIZATION "+owner.User)
	mustMigrate(t, owner)
}

func TestMigrateGivesUpOnALockAndChangesNothing(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	if _, err := db.Conn(t).Exec(t.Context(), "BEGIN; INSERT INTO pgexport.export_jobs (query) VALUES ('SELECT 1')"); err != nil {
		t.Fatal(err)
	}
	mustMigrate(t, db) // a current schema takes no lock

	outdate(t, db)
	if err := sql.Migrate(t.Context(), db.Conn(t)); err == nil || !strings.Contains(err.Error(), "an open transaction") {
		t.Errorf("got %v, want a lock timeout", err)
	}
	if got := pgtest.Value[string](t, db, "SELECT checksum FROM pgexport.schema_version()"); got != "old" {
		t.Errorf("the failed migration left the checksum %s", got)
	}
}

// A file's place in the list is its version.
func TestMigrationsAreNumberedWithoutGaps(t *testing.T) {
	names, err := fs.Glob(os.DirFS("migrations"), "*")
	if err != nil || len(names) != sql.Version() {
		t.Fatalf("found %v (%v) for version %d", names, err, sql.Version())
	}
	for i, name := range names {
		if want := fmt.Sprintf("%03d_", i+1); !strings.HasPrefix(name, want) {
			t.Errorf("%s should start with %s", name, want)
		}
	}
}

func TestAnOldSignatureHandsOnItsGrantsAndItsDependents(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	daemon, auditor := db.Role(t, "daemon"), db.Role(t, "auditor")
	db.Exec(t, "SELECT pgexport.grant_access($1, 'daemon')", daemon.User)
	db.Exec(t, `
		DROP FUNCTION pgexport.work_remains, pgexport.job_to_size;
		CREATE FUNCTION pgexport.work_remains(only_job uuid DEFAULT NULL) RETURNS boolean LANGUAGE sql AS 'SELECT NULL::boolean';
		CREATE FUNCTION pgexport.job_to_size() RETURNS uuid LANGUAGE sql AS 'SELECT gen_random_uuid()';
		CREATE FUNCTION pgexport.dbas_own() RETURNS integer LANGUAGE sql AS 'SELECT 1';
		CREATE VIEW public.busy AS SELECT pgexport.work_remains();
		GRANT USAGE ON SCHEMA pgexport TO `+auditor.User+`;
		GRANT EXECUTE ON FUNCTION pgexport.work_remains, pgexport.job_to_size TO `+auditor.User+`;
		GRANT SELECT ON public.busy TO `+auditor.User)

	for range 2 {
		outdate(t, db)
		mustMigrate(t, db)
		for _, role := range []*pgtest.DB{daemon, auditor} {
			if !pgtest.Value[bool](t, role, "SELECT pgexport.job_to_size() IS NULL AND pgexport.work_remains(NULL) IS FALSE") {
				t.Errorf("%s still calls an old function", role.User)
			}
		}
		if !pgtest.Value[bool](t, auditor, "SELECT work_remains IS FALSE FROM public.busy") {
			t.Error("the view still calls the old function")
		}
		db.Exec(t, "SELECT pgexport.dbas_own()")
	}
}
