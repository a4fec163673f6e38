package sql_test

import (
	"fmt"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

const linesReports = `
	CREATE TABLE buyers AS SELECT n AS id, 'b' || n AS "na{me", 1 AS share FROM generate_series(1, 2001) n;
	CREATE TABLE lines (id int PRIMARY KEY, tenant_id int NOT NULL, email text, cents int, quantity int, doc json);
	INSERT INTO lines SELECT n, 1 + n % 2, 'u' || n || '@example.com', 10, 1 FROM generate_series(1, 2000) n;
	INSERT INTO lines VALUES (2001, 2, 'ceo@rival.example', 10, 0, '"\u0000"');
	CREATE TABLE old_lines (LIKE lines INCLUDING ALL);
	CREATE INDEX ON lines (email); CREATE INDEX ON old_lines (email);
	ALTER TABLE buyers ADD PRIMARY KEY (id); CREATE INDEX ON buyers ("na{me"); ANALYZE;

	CREATE VIEW v AS SELECT id, tenant_id, email, cents / quantity AS unit FROM lines;
	CREATE VIEW stacked AS SELECT unit, (SELECT share FROM buyers LIMIT 1), email, tenant_id, id FROM v;
	CREATE VIEW joined AS SELECT * FROM v JOIN buyers USING (id);
	CREATE VIEW united AS TABLE v UNION ALL SELECT id, tenant_id, email, cents FROM old_lines;
	CREATE VIEW swapped AS SELECT id, tenant_id, unit AS email, email AS unit FROM v;
	ALTER VIEW swapped RENAME email TO x; ALTER VIEW swapped RENAME unit TO email; ALTER VIEW swapped RENAME x TO unit;
	INSERT INTO pgexport.export_reports (name, source, key_columns, tenant_column)
	SELECT name, name, '{id}', 'tenant_id' FROM unnest('{lines,v,stacked,joined,united,swapped}'::text[]) AS name;
	UPDATE pgexport.export_settings SET max_jobs_per_minute = NULL`

func TestAFilterRevealsNoOtherTenantsValues(t *testing.T) {
	t.Parallel()
	r := newRequester(t, linesReports)
	const guess = `"$and": [{"id": 2001}, {"email": {"gte": "%s"}}, {"unit": null}]`
	for _, view := range []string{"v", "stacked", "joined", "united", "swapped"} {
		job := `{"report": "` + view + `", "tenant_id": "1", "columns": ["id"], "filters": {%s}}`
		r.wantRows(t, job, [][2]string{
			{fmt.Sprintf(guess, "ceo"), ""},
			{fmt.Sprintf(guess, "cfo"), ""},
			{`"id": [1, 2], "unit": 10`, "2"},
		})
		if plan := r.explain(t, fmt.Sprintf(job, `"email": "u2@example.com", "unit": 10`)); !strings.Contains(plan, `Index Cond: "(email =`) {
			t.Errorf("%s does not use the index on email:\n%s", view, plan)
		}
	}
	if plan := r.explain(t, `{"report": "joined", "tenant_id": "1", "filters": {"na{me": "b2"}}`); !strings.Contains(plan, "buyers_na{me_idx") {
		t.Errorf("the index of a joined table is not used:\n%s", plan)
	}
	r.wantRows(t, `{"report": "lines", "tenant_id": "1", "filters": %s}`, [][2]string{{`{"id": 2001, "doc": 1}`, ""}})
	r.wantPlan(t, `{"report": "v", "tenant_id": "1", "filters": {"email": {"contains": "a"}}, "order_by": ["email"]}`, "source", `"public.v AS s"`)
}

// Where its filter passes few rows, a keyset export looks for keys in the plan's source alone.
func TestTheSearchForKeysMeetsNoOtherTenantsRows(t *testing.T) {
	t.Parallel()
	r := newRequester(t, linesReports+`;
		CREATE VIEW null_key AS SELECT nullif(id, 2001) AS id, tenant_id FROM lines;
		CREATE VIEW raising_key AS SELECT id / quantity AS id, tenant_id FROM lines;
		INSERT INTO pgexport.export_reports (name, source, key_columns, tenant_column, consistency)
		SELECT name, name, '{id}', 'tenant_id', 'keyset' FROM unnest('{null_key,raising_key}'::text[]) AS name`)
	for _, report := range []string{"null_key", "raising_key"} {
		id := r.mustInsert(t, `{"report": "`+report+`", "tenant_id": "1"}`)
		source := pgtest.Value[string](t, r.DB, "SELECT pgexport.job_plan($1, current_user) ->> 'source'", id)
		if highest := pgtest.Value[int](t, r.DB, "SELECT s.id FROM "+source+" ORDER BY s.id DESC LIMIT 1"); highest != 2000 {
			t.Errorf("the highest key of %s is %d", report, highest)
		}
	}
}

// Each source gives tenant 1 the model's rows. In all other rows, whatever is computed raises an error.
const raisingSources = `
	UPDATE t SET divisor = 0, at = '294276-12-31 23:59Z', n = 1, word = 'a', doc = '{"v": "\u0000"}' WHERE tenant <> 1;
	CREATE INDEX ON t (id); CREATE INDEX ON t (word); CREATE INDEX ON t (at);
	CREATE VIEW computed AS SELECT id, tenant, n / divisor AS n, word, at, doc, tags, terms FROM t;
	CREATE VIEW wall_clock AS SELECT id, tenant, n, word, at AT TIME ZONE 'UTC' AS at, doc, tags, terms FROM t;
	CREATE TABLE far_times AS TABLE wall_clock;
	UPDATE far_times SET at = at AT TIME ZONE 'UTC' AT TIME ZONE 'America/Nuuk' WHERE tenant = 1;

	CREATE TABLE heads AS SELECT id, tenant, at, tags, terms FROM t;
	CREATE TABLE links AS SELECT id, id + 1000 AS detail FROM t;
	CREATE TABLE details AS SELECT id + 1000 AS detail, n, word, divisor, doc FROM t;
	CREATE VIEW joined AS
	SELECT id, tenant, n / divisor AS n, left(word, 99 / divisor) AS word, at, doc, tags, terms
	FROM heads JOIN links USING (id) JOIN details USING (detail);
	CREATE VIEW outer_joined AS
	SELECT id, tenant, n / divisor AS n, word, at, doc, tags, terms FROM heads LEFT JOIN details ON detail = id + 1000;

	CREATE TABLE parts (LIKE t) PARTITION BY HASH (id);
	CREATE TABLE part0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE part1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	INSERT INTO parts TABLE t;
	CREATE VIEW partitioned AS SELECT id, tenant, n / divisor AS n, word, at, doc, tags, terms FROM parts;
	CREATE VIEW united AS
	SELECT id, tenant, n, word, at, doc, tags, terms FROM part0
	UNION ALL SELECT id, tenant, n / divisor, word, at, doc, tags, terms FROM part1;
	CREATE VIEW grouped AS
	SELECT id, tenant, n / divisor AS n, min(word) AS word, at, min(doc::text)::json AS doc, tags, terms
	FROM t GROUP BY id, tenant, n, divisor, at, tags, terms;
	CREATE FUNCTION inlined() RETURNS SETOF computed LANGUAGE sql STABLE AS 'TABLE public.computed';

	CREATE FUNCTION current_tenant() RETURNS int LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN current_setting('app.tenant'); END $$;
	CREATE VIEW filters_itself AS SELECT * FROM computed WHERE tenant = current_tenant();
	CREATE VIEW barrier WITH (security_barrier) AS TABLE filters_itself;
	CREATE TABLE guarded AS TABLE heads;
	ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
	CREATE POLICY own ON guarded USING (tenant = current_tenant());
	CREATE VIEW by_policy AS SELECT id, n / divisor AS n, word, at, doc, tags, terms FROM guarded JOIN details ON detail = id + 1000;
	ANALYZE;

	INSERT INTO pgexport.export_reports (name, source, key_columns, allowed_columns, filter_columns, tenant_column, source_time_zone)
	SELECT name, name, '{id}', '{id,word,at,doc}', '{n,tags,terms}', 'tenant', CASE name WHEN 'far_times' THEN 'America/Nuuk' END
	FROM unnest('{computed,far_times,joined,outer_joined,partitioned,united,grouped,inlined}'::text[]) AS name;
	INSERT INTO pgexport.export_reports (name, source, key_columns, allowed_columns, filter_columns, tenant_setting)
	SELECT name, name, '{id}', '{id,word,at,doc}', '{n,tags,terms}', 'app.tenant' FROM unnest('{filters_itself,barrier,by_policy}'::text[]) AS name;
	UPDATE pgexport.export_settings SET max_queued_per_tenant = NULL`

func TestOtherTenantsRowsChangeNoResult(t *testing.T) {
	seedRapid(t, 400)
	r := newRequester(t, `CREATE TABLE t (id int, tenant int, n smallint, word text COLLATE "C", at timestamptz,
		divisor smallint, doc json, tags text[], terms tsvector)`)
	r.Exec(t, `INSERT INTO t SELECT * FROM jsonb_populate_recordset('(,,,,,1,,,)'::t, $1)`, modelRows())
	r.Exec(t, raisingSources)
	reports := pgtest.Value[[]string](t, r.DB, "SELECT array_agg(name ORDER BY name) FROM pgexport.export_reports")

	checkAgainstModel(t, r, func(m *modelRequest) string {
		settings := []string{"SET app.tenant = 1", "SET jit = off"}
		for _, method := range []string{"seqscan", "hashjoin", "mergejoin", "nestloop"} {
			settings = append(settings, fmt.Sprintf("SET enable_%s = %s", method, m.oneOf("on", "on", "off")))
		}
		if _, err := r.conn.Exec(t.Context(), strings.Join(settings, ";")); err != nil {
			m.Fatal(err)
		}
		return m.oneOf(reports...)
	})
}
