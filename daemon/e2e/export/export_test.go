package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"pgexport/sql/pgtest"
)

var everyFormat = []string{"csv", "jsonl", "xlsx", "parquet"}

// addReport makes a report with its source's name. columns are more of export_reports, in JSON.
func (s *site) addReport(source, columns string) {
	s.t.Helper()
	s.dba.Exec(s.t, `
		INSERT INTO pgexport.export_reports (name, source, key_columns, tenant_column, consistency, max_rows)
		SELECT coalesce(name, $1), $1, key_columns, tenant_column, coalesce(consistency, 'snapshot'), max_rows
		FROM jsonb_populate_record(NULL::pgexport.export_reports, $2)`, source, columns)
}

// exportData exports a request in the data profile.
func (s *site) exportData(request string) []byte {
	s.t.Helper()
	return s.export(`{"options": {"profile": "data"}, ` + request + `}`)
}

// wantCopyOf compares a file with what psql gives for a query.
func (s *site) wantCopyOf(query string, file []byte) {
	s.t.Helper()
	want := s.exporter.Psql(s.t, "-c", "SET TimeZone = UTC", "-c", "COPY ("+query+") TO STDOUT (FORMAT csv, HEADER)")
	if !bytes.Equal(file, want) {
		s.t.Errorf("the file has %d bytes, and differs from the %d of psql's COPY (%s)", len(file), len(want), query)
	}
}

// onlyMember unpacks a gzip file as the readers do that stop after its first member.
func onlyMember(t testing.TB, file []byte) []byte {
	t.Helper()
	rest := bytes.NewReader(file)
	member, err := gzip.NewReader(rest)
	must(t, err)
	member.Multistream(false)
	content, err := io.ReadAll(member)
	must(t, err)
	if rest.Len() > 0 {
		t.Fatalf("%d bytes follow the first gzip member", rest.Len())
	}
	return content
}

func TestOrdersEqualCopy(t *testing.T) {
	t.Parallel()
	testOrdersEqualCopy(t, 60_000)
}

func testOrdersEqualCopy(t *testing.T, rows int) {
	s := newSite(t)
	s.loadOrders(rows)
	s.addReport("orders", `{"name": "paged", "key_columns": ["id"], "tenant_column": "tenant_id", "consistency": "keyset"}`)
	s.serve()

	s.wantCopyOf("SELECT * FROM orders ORDER BY id", s.exportData(`"report": "all_orders"`))
	for _, tenant := range []string{"42", "107", "1"} { // a large one, a small one, and one with no rows
		query := "SELECT * FROM orders WHERE tenant_id = " + tenant + " ORDER BY id"
		s.wantCopyOf(query, s.exportData(`"report": "orders", "tenant_id": "`+tenant+`"`))
		s.wantCopyOf(query, onlyMember(t, s.exportData(`"report": "paged", "compression": "gzip", "tenant_id": "`+tenant+`"`)))
	}
	s.waitUntilTidy()
}

func TestCatalogsEqualCopy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// Catalogs that nothing changes while the test runs, with node trees, vectors, ACLs, arrays and "char".
	keys := map[string]string{
		"pg_catalog.pg_proc": "oid", "pg_catalog.pg_type": "oid", "pg_catalog.pg_rewrite": "oid",
		"pg_catalog.pg_attribute": "attrelid, attnum", "pg_catalog.pg_description": "objoid, classoid, objsubid",
		"pg_catalog.pg_index": "indexrelid", "information_schema.sql_features": "",
	}
	for source, key := range keys {
		s.dba.Exec(t, "INSERT INTO pgexport.export_reports (name, source, key_columns) VALUES ($1, $1, string_to_array(nullif($2, ''), ', '))", source, key)
	}
	s.serve()
	for source, key := range keys {
		query := "SELECT * FROM " + source
		if key != "" {
			query += " ORDER BY " + key
		}
		s.wantCopyOf(query, s.exportData(`"report": "`+source+`"`))
	}
}

func TestPgbenchEqualsCopy(t *testing.T) {
	t.Parallel()
	testPgbenchEqualsCopy(t, 1)
}

func testPgbenchEqualsCopy(t *testing.T, scale int) {
	s := newSite(t)
	for _, args := range [][]string{{"-i", "-q", "-s", fmt.Sprint(scale)}, {"-t", "20"}} {
		if output, err := exec.Command(pgtest.Program(t, "pgbench"), append(args, s.dba.URL)...).CombinedOutput(); err != nil {
			t.Fatalf("pgbench %s: %v\n%s", args, err, output)
		}
	}
	s.addReport("pgbench_accounts", `{"key_columns": ["aid"]}`)
	s.addReport("pgbench_tellers", `{"key_columns": ["tid"], "tenant_column": "bid"}`)
	s.addReport("pgbench_history", `{}`)
	s.serve()

	s.wantCopyOf("SELECT * FROM pgbench_accounts ORDER BY aid", s.exportData(`"report": "pgbench_accounts"`))
	s.wantCopyOf("SELECT * FROM pgbench_tellers WHERE bid = 1 ORDER BY tid", s.exportData(`"report": "pgbench_tellers", "tenant_id": "1"`))
	s.wantCopyOf("SELECT * FROM pgbench_history", s.exportData(`"report": "pgbench_history"`))
}

func TestFailedExportLeavesNoFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.dba.Exec(t, `
		CREATE VIEW faulty AS SELECT 1 / (150000 - n) AS quotient FROM generate_series(1, 160000) AS n;
		CREATE VIEW faulty_soon AS SELECT 1 / (15000 - n) AS quotient FROM generate_series(1, 16000) AS n;
		CREATE TABLE limited AS SELECT generate_series(1, 1001) AS id;
		CREATE TABLE unkeyed AS SELECT NULL::int AS id;
		CREATE TABLE secret (id int);
		REVOKE ALL ON secret FROM `+s.exporter.User)
	for _, source := range []string{"faulty", "faulty_soon", "secret"} {
		s.addReport(source, `{}`)
	}
	s.addReport("limited", `{"max_rows": 1000}`)
	s.addReport("unkeyed", `{"key_columns": ["id"], "consistency": "keyset"}`)
	s.serve()

	codes := map[string]string{
		s.insert(`{"report": "faulty"}`):  "query_failed",
		s.insert(`{"report": "secret"}`):  "permission_denied",
		s.insert(`{"report": "unkeyed"}`): "report_broken",
	}
	for _, format := range everyFormat {
		codes[s.insert(`{"report": "faulty_soon", "format": "`+format+`"}`)] = "query_failed"
		codes[s.insert(`{"report": "limited", "format": "`+format+`"}`)] = "too_many_rows"
	}
	for id, code := range codes {
		if j := s.waitFor(id, "failed"); j.ErrorCode != code || j.Attempts != 1 || j.FileLocation != "" {
			t.Errorf("want %s in one attempt, got %+v", code, j)
		}
	}
	if j := s.waitFor(s.insert(`{"report": "limited", "filters": {"id": {"gt": 1}}}`), "done"); j.RowsDone != 1000 {
		t.Errorf("at exactly max_rows, got %+v", j)
	}
	s.waitUntilTidy()
}

func TestRequestsGiveExactlyTheirRows(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(5000)
	s.dba.Exec(t, `
		UPDATE orders SET total = total WHERE id % 7 = 0; -- so that the table is not in key order
		CREATE TABLE short (tenant varchar(2)); INSERT INTO short VALUES ('42');
		CREATE TABLE events (at timestamptz);
		INSERT INTO events VALUES ('2024-03-31 00:00+01'), ('2024-03-31 23:59:59.999999+02'), ('2024-04-01 00:00+02')`)
	s.addReport("short", `{"tenant_column": "tenant"}`)
	s.addReport("events", `{}`)
	s.serve()

	s.wantCopyOf("SELECT * FROM orders ORDER BY status DESC, id", s.exportData(`"report": "all_orders", "order_by": ["status desc"]`))
	s.wantCopyOf("SELECT * FROM orders WHERE tenant_id = 42 AND status = 'paid' ORDER BY id",
		s.exportData(`"report": "orders", "tenant_id": "42", "filters": {"$or": [{"status": "paid"}, {"tenant_id": {"ne": 42}}]}`))
	s.wantCopyOf("SELECT * FROM short WHERE false", s.exportData(`"report": "short", "tenant_id": "42abc"`))

	day := s.export(`{"report": "events", "filters": {"at": {"lte": "2024-03-31"}}, "options": {"profile": "data", "time_zone": "Europe/Berlin"}}`)
	if want := "at\n2024-03-31 00:00:00+01\n2024-03-31 23:59:59.999999+02\n"; string(day) != want {
		t.Errorf("up to a day in Berlin, got %q", day)
	}
	for _, date := range []string{"31.03.2024", "01/02/03", "yesterday"} {
		_, err := s.app.Pool.Exec(t.Context(), "INSERT INTO pgexport.export_jobs (report, filters) VALUES ('events', jsonb_build_object('at', $1::text))", date)
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != "22023" || !strings.Contains(refusal.Message+refusal.Hint, "2024-03-") {
			t.Errorf("the date %s gave %v", date, err)
		}
	}
}

func TestSnapshotShowsTheTableAtAsOf(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(2000)
	s.set("small_rows = 0")
	s.dba.Exec(t, "CREATE TABLE before AS TABLE orders")
	gate := s.gatedOrders(1000)
	s.serve()

	inserted := pgtest.Value[time.Time](t, s.dba, "SELECT clock_timestamp()")
	id := s.insert(`{"report": "gated", "options": {"profile": "data"}}`)
	gate.waitFor(1)
	changed := pgtest.Value[time.Time](t, s.dba, "SELECT clock_timestamp()")
	s.dba.Exec(t, `DELETE FROM orders WHERE id % 3 = 0; UPDATE orders SET total = 0;
		INSERT INTO orders SELECT id + 5000, tenant_id, created_at, status, total, customer_name, email FROM orders`)
	gate.open()

	j := s.waitFor(id, "done")
	s.wantCopyOf("SELECT * FROM before ORDER BY id", s.file(j))
	if j.AsOf.Before(inserted) || j.AsOf.After(changed) {
		t.Errorf("as_of is %v, not between %v and %v", j.AsOf, inserted, changed)
	}
}

func TestExportBehindARewriteHasEveryRow(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(1000)
	s.set("small_rows = 0")
	s.dba.Exec(t, `CREATE FUNCTION order_ids() RETURNS TABLE (id bigint) LANGUAGE plpgsql STABLE
		AS 'BEGIN RETURN QUERY SELECT o.id FROM orders o; END'`)
	s.addReport("order_ids", `{"key_columns": ["id"]}`)
	table := s.insert(`{"report": "all_orders", "columns": ["id"], "options": {"profile": "data"}}`)
	function := s.insert(`{"report": "order_ids", "options": {"profile": "data"}}`)

	migration, err := s.dba.Conn(t).Begin(t.Context())
	must(t, err)
	_, err = migration.Exec(t.Context(), "ALTER TABLE orders ALTER tenant_id TYPE bigint")
	must(t, err)
	s.serve()
	pgtest.Eventually(t, "both exports wait", func() bool {
		return pgtest.Value[int](t, s.exporter, `SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND application_name LIKE 'pgexport job %' AND wait_event_type = 'Lock'`) == 2
	})
	must(t, migration.Commit(t.Context()))

	for _, id := range []string{table, function} {
		j := s.waitFor(id, "done")
		s.wantCopyOf("SELECT id FROM orders ORDER BY id", s.file(j))
		if j.Attempts != 1 {
			t.Errorf("the rewrite cost an attempt: %+v", j)
		}
	}
}

func TestWidestTableWithOddNames(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	columns := []string{`1 AS "The ""Key"""`, `'=1'::text AS "it's, ""odd"""`}
	for len(columns) < 1600 {
		columns = append(columns, fmt.Sprintf(`'x'::text AS "Column %d"`, len(columns)+1))
	}
	s.dba.Exec(t, `CREATE TABLE "Wide Table" AS SELECT `+strings.Join(columns, ", "))
	s.addReport(`"Wide Table"`, `{"name": "wide", "key_columns": ["The \"Key\""]}`)
	s.addReport(`"Wide Table"`, `{"name": "paged", "key_columns": ["The \"Key\""], "consistency": "keyset"}`)
	s.serve()

	s.wantCopyOf(`TABLE "Wide Table"`, s.exportData(`"report": "wide"`))
	records, err := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(s.export(`{"report": "paged"}`), []byte("\ufeff")))).ReadAll()
	must(t, err)
	if len(records) != 2 || len(records[0]) != 1600 || records[0][1] != `it's, "odd"` || records[1][1] != "'=1" {
		t.Errorf("the spreadsheet has %d records, and starts %.100q", len(records), fmt.Sprint(records))
	}
	for _, format := range everyFormat[1:] {
		if j := s.waitFor(s.insert(`{"report": "wide", "format": "`+format+`"}`), "done"); j.RowsDone != 1 {
			t.Errorf("%s: %+v", format, j)
		}
	}
}

func TestEnumKeysCanBeSlicedAndPaged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.dba.Exec(t, `
		CREATE SCHEMA private;
		CREATE TYPE private.state AS ENUM ('new', 'paid', 'closed');
		CREATE DOMAIN private.known_state AS private.state;
		CREATE TABLE states (plain private.state, wrapped private.known_state, id integer, PRIMARY KEY (plain, wrapped, id));
		INSERT INTO states
		SELECT a, b, n FROM unnest(enum_range(NULL::private.state)) a, unnest(enum_range(NULL::private.state)) b, generate_series(1, 7000) n;
		ANALYZE states;
		INSERT INTO pgexport.export_reports (name, source, key_columns, consistency, options)
		SELECT c, 'states', '{plain,wrapped,id}', c, '{"profile": "data"}' FROM unnest('{snapshot,keyset}'::text[]) c`)
	s.serve()

	want := s.dba.Psql(t, "-c", "COPY (SELECT * FROM states ORDER BY 1, 2, 3) TO STDOUT (FORMAT csv, HEADER)")
	for _, report := range []string{"snapshot", "keyset"} {
		if !bytes.Equal(s.export(`{"report": "`+report+`"}`), want) {
			t.Errorf("the %s file differs from psql's", report)
		}
	}
}

func TestALoginsClientEncodingChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(1000)
	s.exporter.Exec(t, "ALTER ROLE CURRENT_USER SET client_encoding = 'LATIN1'")
	s.serve()

	file := s.export(`{"report": "all_orders", "columns": ["customer_name"], "labels": {"customer_name": "Имя"},
		"filters": {"customer_name": "Müller Jürgen"}, "options": {"profile": "data"}}`)
	if !bytes.HasPrefix(file, []byte("Имя\nMüller Jürgen\n")) {
		t.Errorf("the file is %q", file)
	}
}
