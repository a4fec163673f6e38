package read

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/jobs/source"
	"pgexport/sql/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// awkwardKeys are equal but print differently, or sort or round unlike their text.
var awkwardKeys = map[string][]string{
	"numeric":          {"1.0", "1.00", "-2", "10", "0.1234567890123456789012", "NaN"},
	"bigint":           {"9007199254740992", "9007199254740993", "-1", "5"},
	"double precision": {"0.3", "0.30000000000000004", "-0", "0", "Infinity", "1e-300"},
	"elsewhere.citext": {"a", "A", "b", "C", "_"},
	"text":             {"", " ", "it's", `\`, "NULL", "a\nb", "佐藤"},
	"bpchar":           {"a", "a ", "ab", ""},
	"timestamptz":      {"2024-10-27 00:30Z", "2024-10-27 01:30Z", "2024-10-27 01:30:00.000001Z", "-infinity", "0044-03-15 BC"},
	"interval":         {"1 day", "24 hours", "-1 mon 3 days", "1 us"},
	"mood":             {"sad", "ok", "happy"},
	"bytea":            {`\x`, `\x00`, `\xff`, `\x5c`},
	"integer[]":        {"{}", "{1}", "{1,NULL}", "{2}"},
	"boolean":          {"true", "false"},
}

// Whatever the steps, the ranges of a key of one to three columns hold each row once, in order.
func TestRangesCoverTheKey(t *testing.T) {
	t.Parallel()
	db := pgtest.Empty(t)
	db.Exec(t, "CREATE SCHEMA elsewhere; CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy')")
	db.Super(t).Exec(t, "CREATE EXTENSION citext SCHEMA elsewhere")
	conn := connect(t, db, 1)
	types := slices.Sorted(maps.Keys(awkwardKeys))
	random := rand.New(rand.NewPCG(1, 2))

	for round := range 3 * len(types) {
		var columns []KeyColumn
		var lists []string
		typ := types[round%len(types)]
		for i := range 1 + round/len(types) {
			values := []string{"NULL::" + typ}
			for _, value := range awkwardKeys[typ] {
				values = append(values, source.Literal(value))
			}
			columns = append(columns, KeyColumn{Name: fmt.Sprint("k", i), Expr: fmt.Sprint("s.k", i), Type: typ})
			lists = append(lists, fmt.Sprintf("(VALUES (%s)) AS l%d (k%[2]d)", strings.Join(values, "), ("), i))
			typ = types[random.IntN(len(types))]
		}
		db.Exec(t, "DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT row_number() OVER () AS n, * FROM "+strings.Join(lists, ", "))

		query := Query{SelectList: "s.n", Source: "t AS s", Relation: "t", Predicate: "true", Key: columns}
		for _, direction := range []string{"ASC", "DESC"} {
			query.Ordering, query.KeyDescending = "", direction == "DESC"
			for _, column := range columns {
				query.Ordering += column.Expr + " " + direction + ", "
			}
			query.Ordering += "s.n"
			got, want := walk(t, conn, query, func() int { return 1 + random.IntN(1<<random.IntN(5)) })
			if !slices.Equal(got, want) {
				t.Errorf("by %q %s, the ranges hold\n%v, and the table\n%v", columns, direction, got, want)
			}
		}
	}
}

func connect(t *testing.T, db *pgtest.DB, maxConns int) *source.Conn {
	t.Helper()
	config, err := pgxpool.ParseConfig(db.URL)
	must(t, err)
	from, err := source.Open(config, maxConns)
	must(t, err)
	t.Cleanup(from.Close)
	conn, err := from.NewSession(source.Terms{}, new(source.Activity), nil).Connect(t.Context())
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// walk returns the rows of query as its ranges hold them, and as one SELECT does.
func walk(t *testing.T, conn *source.Conn, query Query, stepRows func() int) (ranged, whole []string) {
	ctx := t.Context()
	tx, err := conn.Begin(ctx, query.Scope(source.Access{}, "Europe/Berlin"), source.BeginOptions{})
	must(t, err)
	keys, err := newKeyspace(ctx, tx, query)
	must(t, err)
	rowsOf := func(conditions ...string) (values []string) {
		for _, condition := range conditions {
			rows, err := tx.Run(ctx, query.Select(condition))
			must(t, err)
			for _, row := range rows {
				values = append(values, string(row[0]))
			}
		}
		return values
	}

	for after := key(nil); ; {
		upTo, err := keys.find(ctx, tx, keys.step(after, stepRows(), "true"))
		must(t, err)
		ranged = append(ranged, rowsOf(keys.between(after, upTo)...)...)
		if after = upTo; after == nil {
			break
		}
		if query.KeyDescending {
			continue // only a keyset export, which ascends, has a highest key
		}
		if upToHere := rowsOf(keys.atMost(upTo)); !slices.Equal(upToHere, ranged) {
			t.Errorf("atMost(%q) has the rows\n%v, want\n%v", upTo, upToHere, ranged)
		}
	}
	whole = rowsOf("true")
	must(t, tx.End(ctx))
	return ranged, whole
}
