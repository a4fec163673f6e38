package format_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgexport/jobs/format"
	"pgexport/sql/pgtest"
)

func countRows(t *testing.T, name string, file []byte) int {
	t.Helper()
	switch name {
	case "csv":
		return len(readCSV(t, file, ',')) - 1
	case "jsonl":
		return len(readJSONL(t, file))
	case "parquet":
		return len(readParquet(t, file))
	}
	book := openWorkbook(t, file)
	rows, err := book.Rows(book.GetSheetName(0))
	must(t, err)
	defer rows.Close()
	n := -1
	for rows.Next() {
		n++
	}
	return n
}

func TestShapesOfQuery(t *testing.T) {
	t.Parallel()
	_, conn := newDB(t)
	var wide []string
	for i := range 400 {
		wide = append(wide, fmt.Sprintf(`'=x' AS "A ""%d", now() AS "b %[1]d", true AS c%[1]d, interval '-1' AS d%[1]d`, i))
	}
	for query, want := range map[string]int{
		`SELECT 'a' AS a, 1.5 AS b, '{1}'::int[] AS c WHERE false`: 0,
		`SELECT 'a' AS r, true AS c2, 1::money AS c1 -- a comment`: 1,
		`SELECT 1 -- a comment`: 1,
		`SELECT 'a', 'b', 'c'`:  1,
		`WITH r AS (VALUES ('a'), ('b'), ('c')) TABLE r ORDER BY 1 OFFSET 1`:        2,
		"SELECT " + strings.Join(wide, ", ") + " FROM generate_series(1, 3) AS row": 3,
	} {
		for _, name := range formats {
			file, _ := request{format: name, query: query}.run(t, conn)
			equal(t, fmt.Sprintf("%s rows of %.60s", name, query), countRows(t, name, file), want)
		}
	}
}

func TestNoColumnsIsALimit(t *testing.T) {
	_, err := format.New(t.Context(), nil, "csv", nil, format.Options{})
	if _, ok := errors.AsType[*format.LimitError](err); !ok {
		t.Errorf("got %v, want a LimitError", err)
	}
}

func TestDuplicateNamesKeepEveryValue(t *testing.T) {
	t.Parallel()
	_, conn := newDB(t)
	long := strings.Repeat("я", 31) + "x"
	query := fmt.Sprintf(`SELECT 1 AS id, 2 AS id, 3 AS id_2, 4 AS id, 5 AS %s, 6 AS %[1]s`, long)
	want := []string{"id", "id_3", "id_2", "id_4", long, strings.Repeat("я", 30) + "_2"}

	file, _ := request{format: "jsonl", query: query}.run(t, conn)
	object := readJSONL(t, file)[0]
	file, _ = request{format: "parquet", query: query}.run(t, conn)
	for i, field := range openParquet(t, file).Schema().Fields() {
		equal(t, "Parquet name", field.Name(), want[i])
		equal(t, "JSON value of "+want[i], string(object[want[i]]), fmt.Sprint(i+1))
	}
}

func TestViewExpressionsRunOnce(t *testing.T) {
	t.Parallel()
	db, conn := newDB(t)
	// The planner copies a STABLE function wherever its column is named.
	db.Exec(t, `
		CREATE SEQUENCE calls;
		CREATE FUNCTION costly(n integer) RETURNS text STABLE LANGUAGE plpgsql
			AS $$ BEGIN PERFORM nextval('calls'); RETURN ' =' || n; END $$;
		CREATE VIEW report AS SELECT costly(n) AS a, costly(n)::citext AS b FROM generate_series(1, 10) AS n`)
	for _, name := range formats {
		db.Exec(t, "ALTER SEQUENCE calls RESTART")
		request{format: name, query: "SELECT * FROM report"}.run(t, conn)
		equal(t, name+" calls", pgtest.Value[int](t, db, "SELECT last_value FROM calls"), 20)
	}
}

func TestSearchPathChangesNothing(t *testing.T) {
	t.Parallel()
	_, conn := newDB(t)
	query := `SELECT '=1' AS a, ' b' AS b, 1.5 AS c, '=1'::public.citext AS d, '{calm}'::public.mood[] AS e, true AS f`
	export := func() (files [][]byte) {
		for _, name := range formats {
			file, _ := request{format: name, query: query, Options: format.Options{Decimal: ","}}.run(t, conn)
			files = append(files, file)
		}
		return files
	}
	want := export()
	execute(t, conn, `
		CREATE FUNCTION ascii(text) RETURNS integer RETURN 65;
		CREATE FUNCTION concat(citext) RETURNS text RETURN 'other';
		CREATE FUNCTION never(integer, integer) RETURNS boolean RETURN false;
		CREATE OPERATOR = (FUNCTION = never, LEFTARG = integer, RIGHTARG = integer);
		CREATE DOMAIN text AS char(1);
		SET search_path = public, pg_catalog`)
	equal(t, "files", export(), want)
}

func TestAppendedPiecesEqualTheWhole(t *testing.T) {
	t.Parallel()
	db, conn := newDB(t)
	db.LoadOrders(t, 3000)
	for _, name := range formats {
		r := request{format: name, query: "SELECT * FROM orders ORDER BY id"}
		f := r.prepare(t, conn)
		equal(t, name+" is appendable", f.Appendable(), name == "csv" || name == "jsonl")
		if !f.Appendable() {
			continue
		}
		var pieces bytes.Buffer
		for i := range 4 {
			_, err := encode(t, conn, f, fmt.Sprintf("SELECT * FROM orders WHERE id / 1000 = %d ORDER BY id", i), &pieces, i > 0)
			must(t, err)
		}
		whole, _ := r.run(t, conn)
		equal(t, name, pieces.String(), string(whole))
	}
}

var errFull = errors.New("disk full")

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errFull }

func TestWriteErrorsComeBack(t *testing.T) {
	t.Parallel()
	db, _ := newDB(t)
	for _, name := range formats {
		for _, rows := range []int{1, 5000} {
			conn := db.Conn(t) // pgx closes one whose COPY failed
			r := request{format: name, query: fmt.Sprintf("SELECT md5(n::text), now() FROM generate_series(1, %d) AS n", rows)}
			if _, err := encode(t, conn, r.prepare(t, conn), r.query, fullDisk{}, false); !errors.Is(err, errFull) {
				t.Errorf("%s, %d rows: got %v, want %v", name, rows, err, errFull)
			}
		}
	}
}

func TestWarningsAsJSON(t *testing.T) {
	t.Parallel()
	_, conn := newDB(t)
	_, warnings := request{format: "xlsx", query: `SELECT 'NaN'::float8 AS score, 1 AS fine FROM generate_series(1, 3)`}.run(t, conn)
	text, err := json.Marshal(warnings)
	must(t, err)
	equal(t, "warnings", string(text), `{"score":{"written_as_text":3}}`)
}

func TestJSONL(t *testing.T) {
	t.Parallel()
	_, conn := newDB(t)
	file, _ := request{
		format: "jsonl",
		query: `SELECT E'{\r\n"a": "x\\ny"\n}'::json AS "Doc ""1""", ARRAY[E'[\n]'::json] AS r, E'a\\b\n' AS text,
			0.1234567890123456789 AS exact, 'NaN'::float8 AS nan, '2024-03-31 23:30+00'::timestamptz AS at
			FROM generate_series(1, 2)`,
		labels:  map[string]string{"at": "When"},
		Options: format.Options{TimeZone: "Europe/Berlin"},
	}.run(t, conn)
	line := `{"Doc \"1\"":{  "a": "x\ny" },"r":[[ ]],"text":"a\\b\n",` +
		`"exact":0.1234567890123456789,"nan":"NaN","at":"2024-04-01T01:30:00+02:00"}` + "\n"
	equal(t, "lines", slices.Collect(strings.Lines(string(file))), []string{line, line})
}

func TestSQLListsTheSameFormats(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	var want []string
	for _, kind := range format.Kinds {
		want = append(want, fmt.Sprint(kind.Name, " ", kind.Compressed))
		// The table's own constraint must allow it too.
		db.Exec(t, "INSERT INTO pgexport.export_jobs (query, format) VALUES ('SELECT 1', $1)", kind.Name)
	}
	equal(t, "formats", pgtest.Value[[]string](t, db, "SELECT array_agg(name || ' ' || compressed) FROM pgexport.formats()"), want)
}
