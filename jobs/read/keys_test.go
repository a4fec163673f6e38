package export

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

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
	r := newRig(t, "CREATE SCHEMA elsewhere; CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy')")
	r.db.Super(t).Exec(t, "CREATE EXTENSION citext SCHEMA elsewhere")
	types := slices.Sorted(maps.Keys(awkwardKeys))
	random := rand.New(rand.NewPCG(1, 2))

	for round := range 3 * len(types) {
		var columns, lists []string
		typ := types[round%len(types)]
		for i := range 1 + round/len(types) {
			values := []string{"NULL::" + typ}
			for _, value := range awkwardKeys[typ] {
				values = append(values, literal(value))
			}
			columns = append(columns, fmt.Sprintf("k%d %s", i, typ))
			lists = append(lists, fmt.Sprintf("(VALUES (%s)) AS l%d (k%[2]d)", strings.Join(values, "), ("), i))
			typ = types[random.IntN(len(types))]
		}
		r.db.Exec(t, "DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT row_number() OVER () AS n, * FROM "+strings.Join(lists, ", "))

		spec := specOf("t", columns...)
		spec.Plan.Options.TimeZone = "Europe/Berlin"
		spec.Plan.SelectList, spec.Plan.Ordering = "s.n", spec.Plan.Ordering+", s.n"
		got, want := r.walk(spec, func() int { return 1 + random.IntN(1<<random.IntN(5)) })
		if !slices.Equal(got, want) {
			t.Errorf("by %q, the ranges hold\n%v, and the table\n%v", columns, got, want)
		}
	}
}

// walk returns the rows of spec as its ranges hold them, and as one query does.
func (r *rig) walk(spec Spec, stepRows func() int) (ranged, whole []string) {
	ctx := r.Context()
	a := &attempt{Spec: spec, source: r.source, progress: new(Progress)}
	c, err := a.connect(ctx)
	r.must(err)
	defer a.disconnect(c)
	tx, err := a.begin(ctx, c, beginOptions{})
	r.must(err)
	keys, err := newKeyspace(ctx, tx, spec.Plan)
	r.must(err)
	rowsOf := func(conditions ...string) (values []string) {
		for _, condition := range conditions {
			rows, err := tx.run(ctx, spec.Plan.rows(condition))
			r.must(err)
			for _, row := range rows {
				values = append(values, string(row[0]))
			}
		}
		return values
	}

	for after := key(nil); ; {
		upTo, err := keys.find(ctx, tx, keys.step(after, stepRows(), "true"))
		r.must(err)
		ranged = append(ranged, rowsOf(keys.between(after, upTo)...)...)
		if after = upTo; after == nil {
			break
		}
		if upToHere := rowsOf(keys.atMost(upTo)); !slices.Equal(upToHere, ranged) {
			r.Errorf("atMost(%q) has the rows\n%v, want\n%v", upTo, upToHere, ranged)
		}
	}
	whole = rowsOf("true")
	r.must(a.end(ctx, tx))
	return ranged, whole
}
