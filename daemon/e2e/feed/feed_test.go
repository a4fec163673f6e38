package e2e

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

const (
	markOrders = "UPDATE orders o SET exported = true FROM pgexport_batch b WHERE o.id = b.id"
	feedJob    = `{"report": "feed"}`
)

// loadFeed creates the sample orders, none of them sent, and the report feed that sends them.
func (s *site) loadFeed(rows int) {
	s.t.Helper()
	s.loadOrders(rows)
	s.dba.Exec(s.t, `
		ALTER TABLE orders ADD exported boolean NOT NULL DEFAULT false, ADD version integer NOT NULL DEFAULT 1;
		CREATE VIEW unsent AS SELECT * FROM orders WHERE NOT exported;
		GRANT UPDATE (exported) ON orders TO `+s.exporter.User+`;
		INSERT INTO pgexport.export_reports (name, source, key_columns, mark_sql)
		VALUES ('feed', 'unsent', '{id}', '`+markOrders+`')`)
}

// setFeed changes the report, as in "run_as = 'clerk'".
func (s *site) setFeed(assignments string, args ...any) {
	s.t.Helper()
	s.dba.Exec(s.t, "UPDATE pgexport.export_reports SET "+assignments+" WHERE name = 'feed'", args...)
}

// gatedMark shuts a gate at which every mark stands, once it has updated its rows.
func (s *site) gatedMark() *gate {
	s.t.Helper()
	s.dba.Exec(s.t, `
		CREATE FUNCTION pass_mark_gate() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN PERFORM pg_advisory_lock_shared(1); PERFORM pg_advisory_unlock_shared(1); RETURN NULL; END';
		CREATE TRIGGER gate AFTER UPDATE OF exported ON orders EXECUTE FUNCTION pass_mark_gate()`)
	g := &gate{s.t, s.dba.Conn(s.t)}
	g.shut()
	return g
}

// ids returns the first column of a CSV file.
func ids(t testing.TB, file []byte) []int64 {
	t.Helper()
	records, err := csv.NewReader(bytes.NewReader(file)).ReadAll()
	must(t, err)
	var found []int64
	for _, record := range records[1:] {
		id, err := strconv.ParseInt(record[0], 10, 64)
		must(t, err)
		found = append(found, id)
	}
	return found
}

func (s *site) markedRows() int {
	s.t.Helper()
	return pgtest.Value[int](s.t, s.dba, "SELECT count(*) FROM orders WHERE exported")
}

func (s *site) sequence(id string) int {
	s.t.Helper()
	return pgtest.Value[int](s.t, s.app, "SELECT coalesce(sequence, 0) FROM pgexport.export_jobs WHERE id = $1", id)
}

// wantSentOnce checks a feed's promise over all its jobs, which are CSV: the done files hold exactly
// the marked rows, each once, and are numbered in order with no gap.
func (s *site) wantSentOnce(rows int) {
	s.t.Helper()
	var sent []int64
	last := map[string]int{}
	for _, j := range pgtest.Value[[]struct {
		job
		Tenant   string `json:"tenant_id"`
		Sequence int    `json:"sequence"`
	}](s.t, s.app, "SELECT jsonb_agg(j ORDER BY finished_at) FROM pgexport.export_jobs j WHERE report = 'feed'") {
		if j.Status == "done" {
			sent = append(sent, ids(s.t, s.file(j.job))...)
			last[j.Tenant]++
		}
		if j.Status == "done" && j.Sequence != last[j.Tenant] || j.Status != "done" && j.Sequence != 0 {
			s.t.Errorf("file %d of tenant %q is %+v", last[j.Tenant], j.Tenant, j)
		}
	}
	slices.Sort(sent)
	marked := pgtest.Value[[]int64](s.t, s.dba, "SELECT ARRAY(SELECT id FROM orders WHERE exported ORDER BY id)")
	if !slices.Equal(sent, marked) || len(sent) != rows {
		s.t.Fatalf("want the same %d rows in the files and marked, got %d and %d", rows, len(sent), len(marked))
	}
}

func TestFeedMarksInEveryFormat(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(2500)
	s.serve()

	// Each job takes a fifth, and exports neither the key nor the flag.
	for i, request := range []string{
		`"format": "csv", "compression": "zip"`, `"format": "jsonl", "compression": "gzip"`,
		`"format": "xlsx"`, `"format": "parquet"`, `"order_by": ["total desc"]`,
	} {
		j := s.waitFor(s.insert(fmt.Sprintf(
			`{"report": "feed", "columns": ["email"], "filters": {"id": {"lte": %d}}, %s}`, 500*(i+1), request)), "done")
		s.file(j)
		if j.RowsDone != 500 || s.markedRows() != 500*(i+1) || s.sequence(j.ID) != i+1 {
			t.Fatalf("%s: %d rows are marked after file %d, %+v", request, s.markedRows(), s.sequence(j.ID), j)
		}
	}
	if j := s.waitFor(s.insert(feedJob), "done"); j.RowsDone != 0 || s.sequence(j.ID) != 6 {
		t.Errorf("the empty file is number %d, %+v", s.sequence(j.ID), j)
	}
	s.waitUntilTidy()
}

func TestFeedMarksALargeBatchOfAwkwardValues(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.dba.Exec(t, `
		CREATE DOMAIN code AS varchar(20) NOT NULL;
		CREATE TABLE orders AS
		SELECT id, (E'\\N\t"é\n' || id)::code AS "The Code", id / 7::float8 AS weight,
		       timestamptz '2024-10-27 Z' + id * interval '0.123457 s' AS at, false AS exported
		FROM generate_series(1, 60000) AS id;
		ALTER TABLE orders ADD PRIMARY KEY (id);
		CREATE VIEW unsent AS SELECT *, xmin AS version FROM orders WHERE NOT exported;
		GRANT UPDATE ON orders TO `+s.exporter.User+`;
		ANALYZE orders`)
	s.dba.Exec(t, `
		INSERT INTO pgexport.export_reports (name, source, key_columns, mark_columns, mark_sql)
		VALUES ('feed', 'unsent', '{id}', '{The Code,weight,at,version}', $1)`, `
		UPDATE orders o SET exported = true FROM pgexport_batch b
		WHERE (o."The Code", o.weight, o.at) = (b."The Code", b.weight, b.at) AND o.xmin = b.version`)
	s.serve()

	s.export(`{"report": "feed", "columns": ["id"], "options": {"time_zone": "Europe/Berlin"}}`)
	s.wantSentOnce(60_000)
}

func TestFeedMarksTheRowsOfASourceThatReadsDifferentlyEachTime(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(6000)
	s.dba.Exec(t, `
		CREATE INDEX ON orders (id DESC) WHERE NOT exported;
		CREATE FUNCTION some_unsent() RETURNS SETOF orders LANGUAGE plpgsql STABLE
		AS 'BEGIN RETURN QUERY SELECT * FROM orders WHERE NOT exported ORDER BY random() LIMIT 700; END';
		CREATE SEQUENCE coin; ANALYZE orders`)
	s.serve()

	var rows int
	for _, source := range []string{
		"SELECT * FROM unsent LIMIT 700",
		"SELECT * FROM unsent ORDER BY random() LIMIT 700",
		"SELECT * FROM unsent WHERE random() < 0.2",
		"SELECT DISTINCT ON (tenant_id) * FROM unsent",
		"SELECT * FROM orders TABLESAMPLE BERNOULLI (20) WHERE NOT exported",
		"SELECT * FROM some_unsent()",
	} {
		s.dba.Exec(t, "CREATE OR REPLACE VIEW fickle AS "+source)
		s.setFeed("source = 'fickle'")
		j := s.waitFor(s.insert(`{"report": "feed", "order_by": ["id desc"]}`), "done")
		got := ids(t, s.file(j))
		if slices.Reverse(got); len(got) == 0 || !slices.IsSorted(got) {
			t.Fatalf("%s: the file's %d rows are not in order", source, len(got))
		}
		rows += len(got)
		s.wantSentOnce(rows)
	}

	s.setFeed("max_rows = 699")
	if j := s.waitFor(s.insert(feedJob), "failed"); j.ErrorCode != "too_many_rows" {
		t.Errorf("past max_rows, the job is %+v", j)
	}
	s.dba.Exec(t, "CREATE OR REPLACE VIEW fickle AS SELECT * FROM unsent WHERE nextval('coin') > 0; GRANT USAGE ON coin TO PUBLIC")
	if j := s.waitFor(s.insert(feedJob), "failed"); j.ErrorCode != "query_failed" {
		t.Errorf("with a source that writes, the job is %+v", j)
	}
	s.wantSentOnce(rows)
}

// Had it been read in slices, each connection would have seen its own now().
func TestFeedReadsItsSourceAtOneTime(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(120_000)
	s.dba.Exec(t, "CREATE VIEW stamped AS SELECT id, now() FROM unsent; ANALYZE orders")
	s.dba.Exec(t, `UPDATE pgexport.export_reports SET source = 'stamped', allowed_columns = '{id,now}', mark_columns = NULL,
		mark_sql = 'UPDATE orders o SET exported = true FROM pgexport_batch b WHERE o.id = b.id' WHERE name = 'feed'`)
	s.serve()

	file := s.export(`{"report": "feed", "columns": ["now"], "options": {"profile": "data", "header": false}}`)
	if times := slices.Compact(slices.Collect(strings.Lines(string(file)))); len(times) != 1 {
		t.Errorf("the file changes its time %d times", len(times)-1)
	}
}
