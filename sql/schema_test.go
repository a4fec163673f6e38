package sql_test

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"

	"pgexport/sql/pgtest"
)

var update = flag.Bool("update", false, "rewrite schema.sql")

const schemaHeader = `-- The tables as the migrations leave them, for reading and for review.
-- Written by: go test ./sql -run SchemaDump -update
`

// What differs between versions of pg_dump, and between runs.
var dumpNoise = regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*|SELECT pg_catalog.set_config.*|)\n`)

func TestSchemaDumpIsCurrent(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	// Views and triggers are in functions/, where they can be read as they are.
	db.Exec(t, `DO $$ DECLARE statement text; BEGIN
		FOR statement IN
			SELECT 'DROP VIEW IF EXISTS ' || oid::regclass || ' CASCADE' FROM pg_class WHERE relnamespace = 'pgexport'::regnamespace AND relkind = 'v'
			UNION ALL
			SELECT 'DROP FUNCTION IF EXISTS ' || oid::regprocedure || ' CASCADE' FROM pg_proc WHERE pronamespace = 'pgexport'::regnamespace
		LOOP EXECUTE statement; END LOOP; END $$`)
	dump, err := exec.CommandContext(t.Context(), pgtest.Program(t, "pg_dump"), "--schema-only", "--no-owner", "--no-privileges", db.URL).Output()
	if err != nil {
		t.Fatal(err)
	}
	got := schemaHeader + regexp.MustCompile(`(?m)^(CREATE (TABLE|TYPE|SCHEMA))`).ReplaceAllString(dumpNoise.ReplaceAllString(string(dump), ""), "\n$1")

	if *update {
		if err := os.WriteFile("schema.sql", []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile("schema.sql")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("schema.sql is out of date; run with -update:\n%s", diff)
	}
}
