package sql_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

// each fills a template with 1 to n.
func each(n int, template string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(template, "#", strconv.Itoa(i+1))
	}
	return strings.Join(items, ",")
}

func TestALargeFilterTakesLittleMemoryOrIsRefused(t *testing.T) {
	t.Parallel()
	r := newRequester(t, `
		CREATE TABLE things (id int PRIMARY KEY, note text, doc jsonb) PARTITION BY HASH (id);
		DO $$ BEGIN
			FOR n IN 0 .. 35 LOOP
				EXECUTE format('CREATE TABLE things%s PARTITION OF things FOR VALUES WITH (MODULUS 36, REMAINDER %1$s)', n);
			END LOOP;
		END $$;
		INSERT INTO things SELECT n, CASE WHEN n <= 990 THEN 'x1y' ELSE 'z' END || n FROM generate_series(1, 1000) n;
		ANALYZE things;
		CREATE VIEW counted AS SELECT id, (SELECT count(*) FROM things1 WHERE id = t.id) FROM things t;
		INSERT INTO pgexport.export_reports (name, source) VALUES ('counted', 'counted')`+thingsReport)
	super := r.Super(t)

	// The planner's memory lasts as long as the statement.
	wantSmall := func(filter, wantRows string) {
		t.Helper()
		sql := pgtest.Value[string](t, r.DB, "SELECT pgexport.job_sql($1)", r.mustInsert(t, fmt.Sprintf(thingsFiltered, filter)))
		results, err := super.Conn(t).PgConn().Exec(t.Context(), `SET jit = off;
			SELECT n, (SELECT sum(total_bytes)::bigint >> 20 FROM pg_backend_memory_contexts WHERE n >= 0)
			FROM (SELECT count(*) AS n FROM (`+sql+`) AS job) AS counted`).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		row := results[1].Rows[0]
		t.Logf("%.60s: %s MB", filter, row[1])
		if megabytes, _ := strconv.Atoi(string(row[1])); megabytes > 64 || string(row[0]) != wantRows {
			t.Errorf("%.60s: %s rows in %d MB, want %s rows", filter, row[0], megabytes, wantRows)
		}
	}
	ranges := func(n int) string { return `{"$or": [` + each(n, `{"id": {"gte": #, "lte": #}}`) + `]}` }

	wantSmall(`{"$or": [`+each(9999, `{"note": {"contains": "x#y"}}`)+`]}`, "990")
	wantSmall(`{"$not": {"$or": [`+each(2000, `{"id": #0}`)+`]}}`, "900")
	wantSmall(`{"id": [`+each(99_000, "#0")+`]}`, "100")
	wantSmall(`{"$and": [`+each(999, `{"$not": {"note": {"ends_with": "z#"}}}`)+`], "id": {"gt": 990}}`, "1")

	if plan := r.explain(t, fmt.Sprintf(thingsFiltered, `{"$and": [{"id": 7}, `+ranges(400)+`]}`)); strings.Count(plan, "Relation Name") != 1 {
		t.Errorf("a cheap condition beside a costly one prunes no partitions:\n%.2000s", plan)
	}

	r.wantRefused(t, "filters", "%s", [][2]string{
		{fmt.Sprintf(thingsFiltered, ranges(501)), "they cost 1002, and max_filter_cost is 1000"},
		{fmt.Sprintf(thingsFiltered, `{"doc": {"contains": [`+each(100_000, "#")+`]}}`), "max_filter_cost"},
		{`{"report": "counted", "filters": {"$and": [` + each(101, `{"count": {"ne": #}}`) + `]}}`, "they cost 1010"},
	})
	r.Exec(t, "UPDATE pgexport.export_settings SET max_filter_cost = NULL")
	wantSmall(ranges(1000), "1000")
}
