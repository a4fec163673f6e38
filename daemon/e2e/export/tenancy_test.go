package export

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

// wantData exports a job in the data profile, and compares it with the DBA's own COPY of a query.
func wantData(s *rig.Site, columns, query string) {
	s.T.Helper()
	got := s.Export(`{"options": {"profile": "data"}, ` + columns + `}`)
	want := s.DBA.Psql(s.T, "-c", "SET TimeZone = UTC", "-c", "COPY ("+query+") TO STDOUT (FORMAT csv, HEADER)")
	if !bytes.Equal(got, want) {
		s.T.Errorf("%s\n got %d bytes: %.200s\nwant %d bytes: %.200s", columns, len(got), got, len(want), want)
	}
}

// wantFailureAtOnce expects a job to fail on its first attempt, and not to be tried again.
func wantFailureAtOnce(s *rig.Site, id, code, message string) {
	s.T.Helper()
	if j := s.WaitFor(id, "failed"); j.ErrorCode != code || !strings.Contains(j.Error, message) || j.Attempts != 1 {
		s.T.Errorf("want %s with %q after one attempt, got %+v", code, message, j)
	}
}

func TestATenantsColumnConfinesItsFilters(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(10_000)
	s.Serve()

	wantData(s, `"report": "orders", "tenant_id": "42", "columns": ["total", "tenant_id", "id"], "order_by": ["status desc"],
		"labels": {"total": "Sum"}, "filters": {"$or": [{"tenant_id": {"ne": 42}}, {"total": {"gt": 100}}]}`,
		`SELECT total AS "Sum", tenant_id, id FROM orders WHERE tenant_id = 42 AND total > 100 ORDER BY status DESC, id`)
	wantData(s, `"report": "orders", "tenant_id": "7"`, "SELECT * FROM orders WHERE false")
}

func TestRowSecurityPicksTheTenantOrTheJobFails(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(10_000)
	tableOwner := s.DBA.Role(t, "table_owner")
	s.DBA.Super(t).Exec(t, fmt.Sprintf(`
		CREATE TABLE owned AS TABLE orders;
		ALTER TABLE owned ENABLE ROW LEVEL SECURITY, OWNER TO %[1]s;
		CREATE POLICY tenant ON owned USING (tenant_id = current_setting('app.tenant_id')::int);
		GRANT %[1]s TO %[2]s`, tableOwner.User, s.Exporter.User))
	s.DBA.Exec(t, `
		ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
		CREATE POLICY tenant ON orders USING (tenant_id = current_setting('app.tenant_id')::int);
		CREATE VIEW as_reader WITH (security_invoker) AS TABLE orders;
		CREATE VIEW as_owner AS TABLE orders;
		INSERT INTO pgexport.export_reports (name, source, key_columns, tenant_setting)
		SELECT 'rls_' || source, source, '{id}', 'app.tenant_id' FROM unnest('{orders,as_reader,as_owner,owned}'::text[]) AS source`)
	s.Serve("--workers", "1")

	for _, tenant := range []string{"42", "101", "42"} {
		for _, report := range []string{"rls_orders", "rls_as_reader"} {
			wantData(s, fmt.Sprintf(`"report": %q, "tenant_id": %q`, report, tenant),
				"SELECT * FROM orders WHERE tenant_id = "+tenant+" ORDER BY id")
		}
	}

	wantFailureAtOnce(s, s.Insert(`{"report": "rls_as_owner", "tenant_id": "42"}`), "permission_denied", "security_invoker")
	wantFailureAtOnce(s, s.Insert(`{"report": "rls_owned", "tenant_id": "42"}`), "permission_denied", "owns the table")
	s.DBA.Exec(t, "ALTER TABLE orders DISABLE ROW LEVEL SECURITY")
	wantFailureAtOnce(s, s.Insert(`{"report": "rls_orders", "tenant_id": "42"}`), "permission_denied", "enable row-level security")
	s.WaitUntilTidy()
}

func TestRunAsReadsWhatTheDaemonCannot(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	payroll := s.DBA.Role(t, "payroll")
	s.DBA.Exec(t, fmt.Sprintf(`
		CREATE SCHEMA hr;
		CREATE TABLE hr.salaries AS SELECT 1 AS id, 100 AS salary;
		CREATE VIEW whoami AS SELECT current_user AS name;
		GRANT USAGE ON SCHEMA hr TO %[1]s;
		GRANT SELECT ON hr.salaries, whoami TO %[1]s;
		INSERT INTO pgexport.export_reports (name, source, run_as) VALUES
			('salaries', 'hr.salaries', '%[1]s'), ('salaries_as_daemon', 'hr.salaries', NULL),
			('payroll', 'whoami', '%[1]s'), ('daemon', 'whoami', NULL)`, payroll.User))
	super := s.DBA.Super(t)
	super.Exec(t, "ALTER ROLE "+s.Exporter.User+" NOINHERIT")
	s.Serve("--workers", "1")

	wantFailureAtOnce(s, s.Insert(`{"report": "salaries"}`), "permission_denied", payroll.User)

	super.Exec(t, "GRANT "+payroll.User+" TO "+s.Exporter.User)
	wantData(s, `"report": "salaries"`, "TABLE hr.salaries")
	wantData(s, `"report": "payroll"`, "SELECT '"+payroll.User+"' AS name")
	wantData(s, `"report": "daemon"`, "SELECT '"+s.Exporter.User+"' AS name")
	wantFailureAtOnce(s, s.Insert(`{"report": "salaries_as_daemon"}`), "permission_denied", "hr")
}

func TestAViewMasksByAppRole(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(1000)
	s.DBA.Exec(t, `
		REVOKE ALL ON orders FROM `+s.Exporter.User+`;
		CREATE VIEW masked AS
		SELECT id, tenant_id, current_setting('pgexport.requested_by') AS reader,
		       CASE WHEN current_setting('pgexport.app_role') = 'admin' THEN email ELSE '***' END AS email
		FROM orders;
		INSERT INTO pgexport.export_reports (name, source, key_columns, allowed_columns, tenant_column, allowed_app_roles)
		VALUES ('masked', 'masked', '{id}', '{id,reader,email}', 'tenant_id', '{admin,support}')`)
	s.Serve("--workers", "1")

	const (
		masked = `"report": "masked", "tenant_id": "42", "order_by": ["email desc"], `
		search = `, "filters": {"email": {"contains": "customer1"}}`
	)
	wantData(s, masked+`"app_role": "admin", "requested_by": "ada"`+search,
		"SELECT id, 'ada' AS reader, email FROM orders WHERE tenant_id = 42 AND email LIKE 'customer1%' ORDER BY email DESC, id")
	wantData(s, masked+`"app_role": "support"`,
		"SELECT id, '' AS reader, '***' AS email FROM orders WHERE tenant_id = 42 ORDER BY id")
	wantData(s, masked+`"app_role": "support"`+search, "SELECT id, '' AS reader, email FROM orders WHERE false")

	_, err := s.App.Pool.Exec(t.Context(), "INSERT INTO pgexport.export_jobs (report, tenant_id, app_role) VALUES ('masked', '42', 'guest')")
	if err == nil || !strings.Contains(err.Error(), "42501") {
		t.Errorf("a guest's INSERT: %v", err)
	}
}

func TestAFunctionTakesParams(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(10_000)
	s.DBA.Exec(t, `
		CREATE FUNCTION revenue(since timestamptz, statuses text[] DEFAULT '{paid}')
		RETURNS TABLE (tenant_id int, status text, revenue numeric) LANGUAGE sql STABLE AS $$
			SELECT tenant_id, status, sum(total) FROM orders WHERE created_at >= since AND status = ANY (statuses) GROUP BY 1, 2 $$;
		INSERT INTO pgexport.export_reports (name, source, key_columns, allowed_columns, tenant_column, options)
		VALUES ('revenue', 'revenue', '{tenant_id,status}', '{status,revenue}', 'tenant_id', '{"time_zone": "Asia/Tokyo"}')`)
	s.Serve()

	const query = `SELECT status, sum(total) AS revenue FROM orders
		WHERE tenant_id = 42 AND created_at >= '2024-01-02 00:00+09' AND status IN (%s) GROUP BY 1 ORDER BY 1`
	wantData(s, `"report": "revenue", "tenant_id": "42", "params": {"since": "2024-01-02"}`, fmt.Sprintf(query, "'paid'"))
	wantData(s, `"report": "revenue", "tenant_id": "42", "params": {"since": "2024-01-02", "statuses": ["new", "shipped"]}`,
		fmt.Sprintf(query, "'new', 'shipped'"))
}

func TestAQueryOnlyReadsAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(1000)
	s.DBA.Exec(t, `
		GRANT DELETE ON orders TO `+s.Exporter.User+`;
		CREATE VIEW session AS SELECT coalesce(current_setting('app.left_behind', true), '') AS setting;
		INSERT INTO pgexport.export_reports (name, source) VALUES ('session', 'session')`)
	s.Serve("--workers", "1")

	const insert = "INSERT INTO pgexport.export_jobs (query) VALUES ($1) RETURNING id"
	if _, err := s.App.Pool.Exec(t.Context(), insert, "SELECT 1"); err == nil || !strings.Contains(err.Error(), "42501") {
		t.Errorf("a query without the adhoc level: %v", err)
	}
	s.DBA.Exec(t, "SELECT pgexport.grant_access($1, 'adhoc')", s.App.User)

	wantData(s, `"query": "SELECT id, note, id FROM orders WHERE note <> ';' ORDER BY 1; -- all notes", "labels": {"note": "Note"}`,
		`SELECT id, note AS "Note", id FROM orders WHERE note IS NOT NULL ORDER BY 1`)

	for _, query := range []string{
		"DELETE FROM orders RETURNING id",
		"WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
		"SELECT 1) TO STDOUT --",
	} {
		if j := s.WaitFor(pgtest.Value[string](t, s.App, insert, query), "failed"); j.ErrorCode != "query_failed" || j.Attempts != 1 {
			t.Errorf("%s: %+v", query, j)
		}
	}
	if _, err := s.App.Pool.Exec(t.Context(), insert, "SELECT 1; DELETE FROM orders"); err == nil || !strings.Contains(err.Error(), "one statement") {
		t.Errorf("two statements: %v", err)
	}
	if n := pgtest.Value[int](t, s.DBA, "SELECT count(*) FROM orders"); n != 1000 {
		t.Errorf("%d orders are left", n)
	}

	s.Export(`{"query": "SELECT set_config('app.left_behind', 'yes', false), pg_advisory_lock(7)::text"}`)
	wantData(s, `"report": "session"`, "SELECT '' AS setting")
	pgtest.Eventually(t, "the query's lock is released", func() bool {
		return pgtest.Value[bool](t, s.DBA, "SELECT pg_try_advisory_xact_lock(7)")
	})
	s.WaitUntilTidy()
}

func TestAReportThatChangesAfterInsert(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(100)
	s.DBA.Exec(t, "CREATE TABLE doomed (id int); INSERT INTO pgexport.export_reports (name, source) VALUES ('doomed', 'doomed')")
	lostColumn := s.Insert(`{"report": "all_orders"}`)
	lostSource := s.Insert(`{"report": "doomed"}`)
	withdrawn := s.Insert(`{"report": "orders", "tenant_id": "42", "columns": ["email"]}`)
	unaffected := s.Insert(`{"report": "all_orders", "columns": ["id"]}`)
	s.DBA.Exec(t, `
		ALTER TABLE orders DROP note; DROP TABLE doomed;
		UPDATE pgexport.export_reports SET allowed_columns = '{id}' WHERE name = 'orders'`)
	s.Serve()

	wantFailureAtOnce(s, lostColumn, "report_broken", `"note" is gone`)
	wantFailureAtOnce(s, lostSource, "report_broken", "its source is gone")
	wantFailureAtOnce(s, withdrawn, "invalid_request", `unknown column "email"`)
	if j := s.WaitFor(unaffected, "done"); j.RowsDone != 100 {
		t.Errorf("the job that needs nothing that is gone: %+v", j)
	}
	s.WaitUntilTidy()
}

func TestRowSecurityWithNoPolicyFailsTheJob(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(100)
	s.DBA.Exec(t, `
		ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
		CREATE POLICY others ON orders TO `+s.App.User+` USING (true);
		CREATE VIEW as_reader WITH (security_invoker) AS TABLE orders;
		CREATE VIEW as_owner AS TABLE orders;
		INSERT INTO pgexport.export_reports (name, source, key_columns, tenant_column)
		SELECT name, name, '{id}', 'tenant_id' FROM unnest('{as_reader,as_owner}'::text[]) AS name`)
	s.Serve("--workers", "1")

	for _, job := range []string{`{"report": "orders", "tenant_id": "42"}`, `{"report": "as_reader", "tenant_id": "42"}`, `{"report": "all_orders"}`} {
		wantFailureAtOnce(s, s.Insert(job), "permission_denied", "has no policy")
	}
	const own = "SELECT * FROM orders WHERE tenant_id = 42 ORDER BY id"
	wantData(s, `"report": "as_owner", "tenant_id": "42"`, own)
	s.DBA.Exec(t, "CREATE POLICY exports ON orders FOR SELECT TO "+s.Exporter.User+" USING (true)")
	wantData(s, `"report": "orders", "tenant_id": "42"`, own)
}

func TestAnotherTenantsRowsFailNoWayOfReading(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.DBA.Exec(t, `
		CREATE TABLE lines (id int PRIMARY KEY, tenant_id int NOT NULL, email text, cents int, quantity int, sent boolean);
		INSERT INTO lines SELECT n, 1 + n % 2, 'u' || n || '@example.com', 10, 1 - n % 2 FROM generate_series(1, 160000) AS n;
		ANALYZE lines;
		GRANT UPDATE ON lines TO `+s.Exporter.User+`;
		CREATE VIEW v AS SELECT id, tenant_id, email, cents / quantity AS unit FROM lines WHERE sent IS NULL;
		INSERT INTO pgexport.export_reports (name, source, tenant_column, key_columns, consistency, mark_sql) VALUES
			('whole', 'v', 'tenant_id', NULL, 'snapshot', NULL),
			('sliced', 'v', 'tenant_id', '{id}', 'snapshot', NULL),
			('keyset', 'v', 'tenant_id', '{id}', 'keyset', NULL),
			('feed', 'v', 'tenant_id', '{id}', 'snapshot', 'UPDATE public.lines SET sent = true WHERE id IN (SELECT id FROM pgexport_batch)');
		UPDATE pgexport.export_settings SET max_jobs_per_minute = NULL`)
	s.Serve("--parallel", "2")

	for _, report := range []string{"whole", "sliced", "keyset", "feed"} {
		for filter, rows := range map[string]int64{
			`{"$and": [{"id": 20001}, {"email": {"gte": "u2"}}, {"unit": null}]}`: 0,
			`{"$or": [{"unit": {"gt": 10}}, {"id": 2}]}`:                          1,
			`{"unit": {"is_null": false}}`:                                        80_000,
		} {
			if report == "feed" && rows > 1 {
				continue
			}
			if j := s.WaitFor(s.Insert(`{"report": "`+report+`", "tenant_id": "1", "filters": `+filter+`}`), "done"); j.RowsDone != rows {
				t.Errorf("%s with %s gave %d rows, want %d", report, filter, j.RowsDone, rows)
			}
		}
	}
}
