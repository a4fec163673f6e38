package feed

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

// setFeed changes the report, as in "run_as = 'clerk'".
func setFeed(s *rig.Site, assignments string, args ...any) {
	s.T.Helper()
	s.DBA.Exec(s.T, "UPDATE pgexport.export_reports SET "+assignments+" WHERE name = 'feed'", args...)
}

// gatedMark shuts a gate at which every mark stands, once it has updated its rows.
func gatedMark(s *rig.Site) *rig.Gate {
	s.T.Helper()
	s.DBA.Exec(s.T, `
		CREATE FUNCTION pass_mark_gate() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
		AS 'BEGIN PERFORM pg_advisory_lock_shared(1); PERFORM pg_advisory_unlock_shared(1); RETURN NULL; END';
		CREATE TRIGGER gate AFTER UPDATE OF exported ON orders EXECUTE FUNCTION pass_mark_gate()`)
	g := rig.NewGate(s.T, s.DBA)
	g.Shut()
	return g
}

// ids returns the first column of a CSV file.
func ids(t testing.TB, file []byte) []int64 {
	t.Helper()
	records, err := csv.NewReader(bytes.NewReader(file)).ReadAll()
	rig.Must(t, err)
	var found []int64
	for _, record := range records[1:] {
		id, err := strconv.ParseInt(record[0], 10, 64)
		rig.Must(t, err)
		found = append(found, id)
	}
	return found
}

func markedRows(s *rig.Site) int {
	s.T.Helper()
	return pgtest.Value[int](s.T, s.DBA, "SELECT count(*) FROM orders WHERE exported")
}

func sequence(s *rig.Site, id string) int {
	s.T.Helper()
	return pgtest.Value[int](s.T, s.App, "SELECT coalesce(sequence, 0) FROM pgexport.export_jobs WHERE id = $1", id)
}

// wantSentOnce checks a feed's promise over all its jobs, which are CSV: the done files hold exactly
// the marked rows, each once, and are numbered in order with no gap.
func wantSentOnce(s *rig.Site, rows int) {
	s.T.Helper()
	var sent []int64
	last := map[string]int{}
	for _, j := range pgtest.Value[[]struct {
		rig.Job
		Tenant   string `json:"tenant_id"`
		Sequence int    `json:"sequence"`
	}](s.T, s.App, "SELECT jsonb_agg(j ORDER BY finished_at) FROM pgexport.export_jobs j WHERE report = 'feed'") {
		if j.Status == "done" {
			sent = append(sent, ids(s.T, s.File(j.Job))...)
			last[j.Tenant]++
		}
		if j.Status == "done" && j.Sequence != last[j.Tenant] || j.Status != "done" && j.Sequence != 0 {
			s.T.Errorf("file %d of tenant %q is %+v", last[j.Tenant], j.Tenant, j)
		}
	}
	slices.Sort(sent)
	marked := pgtest.Value[[]int64](s.T, s.DBA, "SELECT ARRAY(SELECT id FROM orders WHERE exported ORDER BY id)")
	if !slices.Equal(sent, marked) || len(sent) != rows {
		s.T.Fatalf("want the same %d rows in the files and marked, got %d and %d", rows, len(sent), len(marked))
	}
}

func TestFeedMarksInEveryFormat(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadFeed(2500)
	s.Serve()

	// Each job takes a fifth, and exports neither the key nor the flag.
	for i, request := range []string{
		`"format": "csv", "compression": "zip"`, `"format": "jsonl", "compression": "gzip"`,
		`"format": "xlsx"`, `"format": "parquet"`, `"order_by": ["total desc"]`,
	} {
		j := s.WaitFor(s.Insert(fmt.Sprintf(
			`{"report": "feed", "columns": ["email"], "filters": {"id": {"lte": %d}}, %s}`, 500*(i+1), request)), "done")
		s.File(j)
		if j.RowsDone != 500 || markedRows(s) != 500*(i+1) || sequence(s, j.ID) != i+1 {
			t.Fatalf("%s: %d rows are marked after file %d, %+v", request, markedRows(s), sequence(s, j.ID), j)
		}
	}
	if j := s.WaitFor(s.Insert(rig.FeedJob), "done"); j.RowsDone != 0 || sequence(s, j.ID) != 6 {
		t.Errorf("the empty file is number %d, %+v", sequence(s, j.ID), j)
	}
	s.WaitUntilTidy()
}

func TestFeedMarksALargeBatchOfAwkwardValues(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.DBA.Exec(t, `
		CREATE DOMAIN code AS varchar(20) NOT NULL;
		CREATE TABLE orders AS
		SELECT id, (E'\\N\t"é\n' || id)::code AS "The Code", id / 7::float8 AS weight,
		       timestamptz '2024-10-27 Z' + id * interval '0.123457 s' AS at, false AS exported
		FROM generate_series(1, 60000) AS id;
		ALTER TABLE orders ADD PRIMARY KEY (id);
		CREATE VIEW unsent AS SELECT *, xmin AS version FROM orders WHERE NOT exported;
		GRANT UPDATE ON orders TO `+s.Exporter.User+`;
		ANALYZE orders`)
	s.DBA.Exec(t, `
		INSERT INTO pgexport.export_reports (name, source, key_columns, mark_columns, mark_sql)
		VALUES ('feed', 'unsent', '{id}', '{The Code,weight,at,version}', $1)`, `
		UPDATE orders o SET exported = true FROM pgexport_batch b
		WHERE (o."The Code", o.weight, o.at) = (b."The Code", b.weight, b.at) AND o.xmin = b.version`)
	s.Serve()

	s.Export(`{"report": "feed", "columns": ["id"], "options": {"time_zone": "Europe/Berlin"}}`)
	wantSentOnce(s, 60_000)
}

func TestFeedMarksTheRowsOfASourceThatReadsDifferentlyEachTime(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadFeed(6000)
	s.DBA.Exec(t, `
		CREATE INDEX ON orders (id DESC) WHERE NOT exported;
		CREATE FUNCTION some_unsent() RETURNS SETOF orders LANGUAGE plpgsql STABLE
		AS 'BEGIN RETURN QUERY SELECT * FROM orders WHERE NOT exported ORDER BY random() LIMIT 700; END';
		CREATE SEQUENCE coin; ANALYZE orders`)
	s.Serve()

	var rows int
	for _, source := range []string{
		"SELECT * FROM unsent LIMIT 700",
		"SELECT * FROM unsent ORDER BY random() LIMIT 700",
		"SELECT * FROM unsent WHERE random() < 0.2",
		"SELECT DISTINCT ON (tenant_id) * FROM unsent",
		"SELECT * FROM orders TABLESAMPLE BERNOULLI (20) WHERE NOT exported",
		"SELECT * FROM some_unsent()",
	} {
		s.DBA.Exec(t, "CREATE OR REPLACE VIEW fickle AS "+source)
		setFeed(s, "source = 'fickle'")
		j := s.WaitFor(s.Insert(`{"report": "feed", "order_by": ["id desc"]}`), "done")
		got := ids(t, s.File(j))
		if slices.Reverse(got); len(got) == 0 || !slices.IsSorted(got) {
			t.Fatalf("%s: the file's %d rows are not in order", source, len(got))
		}
		rows += len(got)
		wantSentOnce(s, rows)
	}

	setFeed(s, "max_rows = 699")
	if j := s.WaitFor(s.Insert(rig.FeedJob), "failed"); j.ErrorCode != "too_many_rows" {
		t.Errorf("past max_rows, the job is %+v", j)
	}
	s.DBA.Exec(t, "CREATE OR REPLACE VIEW fickle AS SELECT * FROM unsent WHERE nextval('coin') > 0; GRANT USAGE ON coin TO PUBLIC")
	if j := s.WaitFor(s.Insert(rig.FeedJob), "failed"); j.ErrorCode != "query_failed" {
		t.Errorf("with a source that writes, the job is %+v", j)
	}
	wantSentOnce(s, rows)
}

// Had it been read in slices, each connection would have seen its own now().
func TestFeedReadsItsSourceAtOneTime(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadFeed(120_000)
	s.DBA.Exec(t, "CREATE VIEW stamped AS SELECT id, now() FROM unsent; ANALYZE orders")
	s.DBA.Exec(t, `UPDATE pgexport.export_reports SET source = 'stamped', allowed_columns = '{id,now}', mark_columns = NULL,
		mark_sql = 'UPDATE orders o SET exported = true FROM pgexport_batch b WHERE o.id = b.id' WHERE name = 'feed'`)
	s.Serve()

	file := s.Export(`{"report": "feed", "columns": ["now"], "options": {"profile": "data", "header": false}}`)
	if times := slices.Compact(slices.Collect(strings.Lines(string(file)))); len(times) != 1 {
		t.Errorf("the file changes its time %d times", len(times)-1)
	}
}
