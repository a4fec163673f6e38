package export

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

var everyFormat = []string{"csv", "jsonl", "xlsx", "parquet"}

func TestOrdersEqualCopy(t *testing.T) {
	t.Parallel()
	testOrdersEqualCopy(t, 60_000)
}

func testOrdersEqualCopy(t *testing.T, rows int) {
	s := rig.NewSite(t)
	s.LoadOrders(rows)
	s.AddReport("orders", `{"name": "paged", "key_columns": ["id"], "tenant_column": "tenant_id", "consistency": "keyset"}`)
	s.Serve()

	s.WantCopyOf("SELECT * FROM orders ORDER BY id", s.ExportData(`"report": "all_orders"`))
	for _, tenant := range []string{"42", "107", "1"} { // a large one, a small one, and one with no rows
		query := "SELECT * FROM orders WHERE tenant_id = " + tenant + " ORDER BY id"
		s.WantCopyOf(query, s.ExportData(`"report": "orders", "tenant_id": "`+tenant+`"`))
		s.WantCopyOf(query, rig.OnlyMember(t, s.ExportData(`"report": "paged", "compression": "gzip", "tenant_id": "`+tenant+`"`)))
	}
	s.WaitUntilTidy()
}

func TestCatalogsEqualCopy(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	// Catalogs that nothing changes while the test runs, with node trees, vectors, ACLs, arrays and "char".
	keys := map[string]string{
		"pg_catalog.pg_proc": "oid", "pg_catalog.pg_type": "oid", "pg_catalog.pg_rewrite": "oid",
		"pg_catalog.pg_attribute": "attrelid, attnum", "pg_catalog.pg_description": "objoid, classoid, objsubid",
		"pg_catalog.pg_index": "indexrelid", "information_schema.sql_features": "",
	}
	for source, key := range keys {
		s.DBA.Exec(t, "INSERT INTO pgexport.export_reports (name, source, key_columns) VALUES ($1, $1, string_to_array(nullif($2, ''), ', '))", source, key)
	}
	s.Serve()
	for source, key := range keys {
		query := "SELECT * FROM " + source
		if key != "" {
			query += " ORDER BY " + key
		}
		s.WantCopyOf(query, s.ExportData(`"report": "`+source+`"`))
	}
}

func TestPgbenchEqualsCopy(t *testing.T) {
	t.Parallel()
	testPgbenchEqualsCopy(t, 1)
}

func testPgbenchEqualsCopy(t *testing.T, scale int) {
	s := rig.NewSite(t)
	for _, args := range [][]string{{"-i", "-q", "-s", fmt.Sprint(scale)}, {"-t", "20"}} {
		if output, err := exec.Command(pgtest.Program(t, "pgbench"), append(args, s.DBA.URL)...).CombinedOutput(); err != nil {
			t.Fatalf("pgbench %s: %v\n%s", args, err, output)
		}
	}
	s.AddReport("pgbench_accounts", `{"key_columns": ["aid"]}`)
	s.AddReport("pgbench_tellers", `{"key_columns": ["tid"], "tenant_column": "bid"}`)
	s.AddReport("pgbench_history", `{}`)
	s.Serve()

	s.WantCopyOf("SELECT * FROM pgbench_accounts ORDER BY aid", s.ExportData(`"report": "pgbench_accounts"`))
	s.WantCopyOf("SELECT * FROM pgbench_tellers WHERE bid = 1 ORDER BY tid", s.ExportData(`"report": "pgbench_tellers", "tenant_id": "1"`))
	s.WantCopyOf("SELECT * FROM pgbench_history", s.ExportData(`"report": "pgbench_history"`))
}

func TestFailedExportLeavesNoFile(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.DBA.Exec(t, `
		CREATE VIEW faulty AS SELECT 1 / (150000 - n) AS quotient FROM generate_series(1, 160000) AS n;
		CREATE VIEW faulty_soon AS SELECT 1 / (15000 - n) AS quotient FROM generate_series(1, 16000) AS n;
		CREATE TABLE limited AS SELECT generate_series(1, 1001) AS id;
		CREATE TABLE unkeyed AS SELECT NULL::int AS id;
		CREATE TABLE secret (id int);
		REVOKE ALL ON secret FROM `+s.Exporter.User)
	for _, source := range []string{"faulty", "faulty_soon", "secret"} {
		s.AddReport(source, `{}`)
	}
	s.AddReport("limited", `{"max_rows": 1000}`)
	s.AddReport("unkeyed", `{"key_columns": ["id"], "consistency": "keyset"}`)
	s.Serve()

	codes := map[string]string{
		s.Insert(`{"report": "faulty"}`):  "query_failed",
		s.Insert(`{"report": "secret"}`):  "permission_denied",
		s.Insert(`{"report": "unkeyed"}`): "report_broken",
	}
	for _, format := range everyFormat {
		codes[s.Insert(`{"report": "faulty_soon", "format": "`+format+`"}`)] = "query_failed"
		codes[s.Insert(`{"report": "limited", "format": "`+format+`"}`)] = "too_many_rows"
	}
	for id, code := range codes {
		if j := s.WaitFor(id, "failed"); j.ErrorCode != code || j.Attempts != 1 || j.FileLocation != "" {
			t.Errorf("want %s in one attempt, got %+v", code, j)
		}
	}
	if j := s.WaitFor(s.Insert(`{"report": "limited", "filters": {"id": {"gt": 1}}}`), "done"); j.RowsDone != 1000 {
		t.Errorf("at exactly max_rows, got %+v", j)
	}
	s.WaitUntilTidy()
}

func TestRequestsGiveExactlyTheirRows(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(5000)
	s.DBA.Exec(t, `
		UPDATE orders SET total = total WHERE id % 7 = 0; -- so that the table is not in key order
		CREATE TABLE short (tenant varchar(2)); INSERT INTO short VALUES ('42');
		CREATE TABLE events (at timestamptz);
		INSERT INTO events VALUES ('2024-03-31 00:00+01'), ('2024-03-31 23:59:59.999999+02'), ('2024-04-01 00:00+02')`)
	s.AddReport("short", `{"tenant_column": "tenant"}`)
	s.AddReport("events", `{}`)
	s.Serve()

	s.WantCopyOf("SELECT * FROM orders ORDER BY status DESC, id", s.ExportData(`"report": "all_orders", "order_by": ["status desc"]`))
	s.WantCopyOf("SELECT * FROM orders WHERE tenant_id = 42 AND status = 'paid' ORDER BY id",
		s.ExportData(`"report": "orders", "tenant_id": "42", "filters": {"$or": [{"status": "paid"}, {"tenant_id": {"ne": 42}}]}`))
	s.WantCopyOf("SELECT * FROM short WHERE false", s.ExportData(`"report": "short", "tenant_id": "42abc"`))

	day := s.Export(`{"report": "events", "filters": {"at": {"lte": "2024-03-31"}}, "options": {"profile": "data", "time_zone": "Europe/Berlin"}}`)
	if want := "at\n2024-03-31 00:00:00+01\n2024-03-31 23:59:59.999999+02\n"; string(day) != want {
		t.Errorf("up to a day in Berlin, got %q", day)
	}
	for _, date := range []string{"31.03.2024", "01/02/03", "yesterday"} {
		_, err := s.App.Pool.Exec(t.Context(), "INSERT INTO pgexport.export_jobs (report, filters) VALUES ('events', jsonb_build_object('at', $1::text))", date)
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != "22023" || !strings.Contains(refusal.Message+refusal.Hint, "2024-03-") {
			t.Errorf("the date %s gave %v", date, err)
		}
	}
}

func TestSnapshotShowsTheTableAtAsOf(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(2000)
	s.Set("small_rows = 0")
	s.DBA.Exec(t, "CREATE TABLE before AS TABLE orders")
	gate := s.GatedOrders(1000)
	s.Serve()

	inserted := pgtest.Value[time.Time](t, s.DBA, "SELECT clock_timestamp()")
	id := s.Insert(`{"report": "gated", "options": {"profile": "data"}}`)
	gate.WaitFor(1)
	changed := pgtest.Value[time.Time](t, s.DBA, "SELECT clock_timestamp()")
	s.DBA.Exec(t, `DELETE FROM orders WHERE id % 3 = 0; UPDATE orders SET total = 0;
		INSERT INTO orders SELECT id + 5000, tenant_id, created_at, status, total, customer_name, email FROM orders`)
	gate.Open()

	j := s.WaitFor(id, "done")
	s.WantCopyOf("SELECT * FROM before ORDER BY id", s.File(j))
	if j.AsOf.Before(inserted) || j.AsOf.After(changed) {
		t.Errorf("as_of is %v, not between %v and %v", j.AsOf, inserted, changed)
	}
}

func TestExportBehindARewriteHasEveryRow(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(1000)
	s.Set("small_rows = 0")
	s.DBA.Exec(t, `CREATE FUNCTION order_ids() RETURNS TABLE (id bigint) LANGUAGE plpgsql STABLE
		AS 'BEGIN RETURN QUERY SELECT o.id FROM orders o; END'`)
	s.AddReport("order_ids", `{"key_columns": ["id"]}`)
	table := s.Insert(`{"report": "all_orders", "columns": ["id"], "options": {"profile": "data"}}`)
	function := s.Insert(`{"report": "order_ids", "options": {"profile": "data"}}`)

	migration, err := s.DBA.Conn(t).Begin(t.Context())
	rig.Must(t, err)
	_, err = migration.Exec(t.Context(), "ALTER TABLE orders ALTER tenant_id TYPE bigint")
	rig.Must(t, err)
	s.Serve()
	pgtest.Eventually(t, "both exports wait", func() bool {
		return pgtest.Value[int](t, s.Exporter, `SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND application_name LIKE 'pgexport job %' AND wait_event_type = 'Lock'`) == 2
	})
	rig.Must(t, migration.Commit(t.Context()))

	for _, id := range []string{table, function} {
		j := s.WaitFor(id, "done")
		s.WantCopyOf("SELECT id FROM orders ORDER BY id", s.File(j))
		if j.Attempts != 1 {
			t.Errorf("the rewrite cost an attempt: %+v", j)
		}
	}
}

func TestWidestTableWithOddNames(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	columns := []string{`1 AS "The ""Key"""`, `'=1'::text AS "it's, ""odd"""`}
	for len(columns) < 1600 {
		columns = append(columns, fmt.Sprintf(`'x'::text AS "Column %d"`, len(columns)+1))
	}
	s.DBA.Exec(t, `CREATE TABLE "Wide Table" AS SELECT `+strings.Join(columns, ", "))
	s.AddReport(`"Wide Table"`, `{"name": "wide", "key_columns": ["The \"Key\""]}`)
	s.AddReport(`"Wide Table"`, `{"name": "paged", "key_columns": ["The \"Key\""], "consistency": "keyset"}`)
	s.Serve()

	s.WantCopyOf(`TABLE "Wide Table"`, s.ExportData(`"report": "wide"`))
	records, err := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(s.Export(`{"report": "paged"}`), []byte("\ufeff")))).ReadAll()
	rig.Must(t, err)
	if len(records) != 2 || len(records[0]) != 1600 || records[0][1] != `it's, "odd"` || records[1][1] != "'=1" {
		t.Errorf("the spreadsheet has %d records, and starts %.100q", len(records), fmt.Sprint(records))
	}
	for _, format := range everyFormat[1:] {
		if j := s.WaitFor(s.Insert(`{"report": "wide", "format": "`+format+`"}`), "done"); j.RowsDone != 1 {
			t.Errorf("%s: %+v", format, j)
		}
	}
}

func TestEnumKeysCanBeSlicedAndPaged(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.DBA.Exec(t, `
		CREATE SCHEMA private;
		CREATE TYPE private.state AS ENUM ('new', 'paid', 'closed');
		CREATE DOMAIN private.known_state AS private.state;
		CREATE TABLE states (plain private.state, wrapped private.known_state, id integer, PRIMARY KEY (plain, wrapped, id));
		INSERT INTO states
		SELECT a, b, n FROM unnest(enum_range(NULL::private.state)) a, unnest(enum_range(NULL::private.state)) b, generate_series(1, 7000) n;
		ANALYZE states;
		INSERT INTO pgexport.export_reports (name, source, key_columns, consistency, options)
		SELECT c, 'states', '{plain,wrapped,id}', c, '{"profile": "data"}' FROM unnest('{snapshot,keyset}'::text[]) c`)
	s.Serve()

	want := s.DBA.Psql(t, "-c", "COPY (SELECT * FROM states ORDER BY 1, 2, 3) TO STDOUT (FORMAT csv, HEADER)")
	for _, report := range []string{"snapshot", "keyset"} {
		if !bytes.Equal(s.Export(`{"report": "`+report+`"}`), want) {
			t.Errorf("the %s file differs from psql's", report)
		}
	}
}

func TestALoginsClientEncodingChangesNothing(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(1000)
	s.Exporter.Exec(t, "ALTER ROLE CURRENT_USER SET client_encoding = 'LATIN1'")
	s.Serve()

	file := s.Export(`{"report": "all_orders", "columns": ["customer_name"], "labels": {"customer_name": "Имя"},
		"filters": {"customer_name": "Müller Jürgen"}, "options": {"profile": "data"}}`)
	if !bytes.HasPrefix(file, []byte("Имя\nMüller Jürgen\n")) {
		t.Errorf("the file is %q", file)
	}
}
