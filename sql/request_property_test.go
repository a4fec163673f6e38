package sql_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/jackc/pgx/v5/pgconn"
	"pgregory.net/rapid"
)

// A modelRow has a column of each kind that the model knows.
type modelRow struct {
	ID     int        `json:"id"`
	Tenant int        `json:"tenant"`
	N      *float64   `json:"n"`
	Word   *string    `json:"word"`
	At     *time.Time `json:"at"`

	Doc   map[string]any `json:"doc"` // its field v holds values of every type
	Tags  []string       `json:"tags"`
	Terms string         `json:"terms"` // the tags, as a tsvector
}

var (
	modelWords   = []string{"", "a", "A", "ab", "b", "a%", "a_b", `\`, "'", `"`, "' OR ''='", "{a,b}", "NULL", "É", "é "}
	modelZones   = []string{"UTC", "Europe/Berlin", "America/Los_Angeles", "Asia/Kolkata"}
	modelEpoch   = time.Date(2024, 3, 29, 0, 0, 0, 0, time.UTC)
	modelColumns = []string{"id", "word", "at", "doc->v", "doc->' OR true --"} // n, tags and terms are only for filters and sorting
	modelValues  = []any{nil, -1.5, 2.0, 10.0, "10", "2", "a", "ab", "b", true, false, []any{"a", 2.0}, map[string]any{"v": 2.0}}
	modelTags    = []string{"red", "green", "blue"}
	foreignNames = []string{"tenant", "ID", "*", "", "s", "ctid", "id; --", `id" FROM t --`, "(SELECT 1)", "$xor",
		"tenant->v", "word->v", "doc->", "doc->>v", "doc->'v'", "doc->v->", "->v"}
)

func modelRows() []modelRow {
	rows := make([]modelRow, 120)
	for i := range rows {
		rows[i] = modelRow{ID: i * 37 % len(rows), Tenant: i % 2}
		if i%7 != 0 {
			rows[i].N = new(float64(i%11 - 5))
		}
		if i%13 != 0 {
			rows[i].Word = &modelWords[i%len(modelWords)]
		}
		if i%17 != 0 {
			rows[i].At = new(modelEpoch.Add(time.Duration(i) * time.Hour))
		}
		if i%19 != 0 {
			rows[i].Doc = map[string]any{"v": modelValues[i/2%len(modelValues)]}
		}
		rows[i].Tags = modelTags[i/2%3 : 3-i/6%2]
		rows[i].Terms = strings.Join(rows[i].Tags, " ")
	}
	return rows
}

type rowTest func(modelRow) bool

// A modelRequest draws an end user's fields, each with what it means, and notes
// the fields into which it put a mistake.
type modelRequest struct {
	*rapid.T
	zone   *time.Location
	faults []string
}

func (m *modelRequest) upTo(n int) int { return rapid.IntRange(0, n).Draw(m.T, "n") }

func (m *modelRequest) oneOf(choices ...string) string {
	return rapid.SampledFrom(choices).Draw(m.T, "choice")
}

func (m *modelRequest) errs(field string) bool {
	if m.upTo(40) != 7 {
		return false
	}
	m.faults = append(m.faults, field)
	return true
}

func (m *modelRequest) asTyped(name string) string {
	return m.oneOf(name, strings.ToUpper(name), " "+name+" ")
}

func (*modelRequest) isNull(row modelRow, column string) bool {
	return column == "n" && row.N == nil || column == "word" && row.Word == nil || column == "at" && row.At == nil ||
		column == "doc->v" && row.Doc["v"] == nil
}

// value returns a value for a column, and how a row's cell compares with it.
func (m *modelRequest) value(column string) (any, func(modelRow) int) {
	if column != "word" && m.errs("filters") {
		return m.oneOf(" ", "yesterday", "1,5", "01/02/03", "1 OR true"), nil
	}
	switch column {
	case "n":
		n := float64(m.upTo(24)-12) / 2
		compare := func(row modelRow) int { return cmp.Compare(*row.N, n) }
		if m.upTo(1) == 0 {
			return fmt.Sprint(n), compare
		}
		return n, compare
	case "word":
		word := m.word()
		return word, func(row modelRow) int { return strings.Compare(*row.Word, word) }
	}
	at := modelEpoch.Add(time.Duration(m.upTo(120)) * time.Hour).In(m.zone)
	layout := m.oneOf(time.DateOnly, time.DateTime, time.RFC3339)
	return at.Format(layout), func(row modelRow) int {
		return strings.Compare(row.At.In(m.zone).Format(layout), at.Format(layout))
	}
}

func (m *modelRequest) word() string {
	if m.upTo(4) == 0 {
		return strings.ReplaceAll(rapid.String().Draw(m.T, "word"), "\x00", "")
	}
	return m.oneOf(modelWords...)
}

func anyRow(modelRow) bool { return true }

func (m *modelRequest) comparison(column string, outcomes ...int) (any, rowTest) {
	isBound := !slices.Equal(outcomes, []int{0})
	if isBound && m.upTo(9) == 4 {
		return nil, anyRow
	}
	value, compare := m.value(column)
	if isBound && column != "word" && compare != nil && m.upTo(9) == 4 {
		return "", anyRow
	}
	return value, func(row modelRow) bool { return !m.isNull(row, column) && slices.Contains(outcomes, compare(row)) }
}

func (m *modelRequest) condition(column, operator string) (any, rowTest) {
	switch operator {
	case "eq":
		if m.upTo(5) == 3 {
			return nil, func(row modelRow) bool { return m.isNull(row, column) }
		}
		return m.comparison(column, 0)
	case "gt":
		return m.comparison(column, 1)
	case "gte":
		return m.comparison(column, 0, 1)
	case "lt":
		return m.comparison(column, -1)
	case "lte":
		return m.comparison(column, -1, 0)
	case "in":
		return m.anyOf(func() (any, rowTest) { return m.condition(column, "eq") })
	case "ne":
		return negated(m.condition(column, "eq"))
	case "not_in":
		return negated(m.condition(column, "in"))
	case "within":
		return m.period()
	case "is_null":
		want := m.upTo(1) == 0
		return want, func(row modelRow) bool { return m.isNull(row, column) == want }
	}

	word := m.word()
	matches := map[string]func(string, string) bool{"contains": strings.Contains, "starts_with": strings.HasPrefix, "ends_with": strings.HasSuffix}[operator]
	return word, func(row modelRow) bool {
		return row.Word != nil && matches(strings.ToLower(*row.Word), strings.ToLower(word))
	}
}

func negated(value any, test rowTest) (any, rowTest) {
	return value, func(row modelRow) bool { return !test(row) }
}

func (m *modelRequest) anyOf(draw func() (any, rowTest)) (any, rowTest) {
	return anyOfN(m.upTo(3), draw)
}

func anyOfN(n int, draw func() (any, rowTest)) (any, rowTest) {
	values, tests := make([]any, n), []rowTest{}
	for i := range values {
		var test rowTest
		values[i], test = draw()
		tests = append(tests, test)
	}
	return values, func(row modelRow) bool {
		return slices.ContainsFunc(tests, func(test rowTest) bool { return test(row) })
	}
}

func (m *modelRequest) filter(depth int) (any, rowTest) {
	names := []string{"n", "word", "at", "doc->v", "doc", "tags", "terms", "$or", "$and", "$not"}
	if depth == 3 {
		names = names[:7]
	}
	filter, tests := map[string]any{}, map[string]rowTest{}
	if m.errs("filters") {
		filter[m.oneOf(foreignNames...)] = 1
	}
	for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom(names), 1, 2, rapid.ID).Draw(m.T, "names") {
		switch name {
		case "doc->v":
			filter[name], tests[name] = m.fieldCondition()
		case "doc", "tags", "terms":
			filter[name], tests[name] = m.containment(name)
		case "$or":
			if m.upTo(2) == 0 {
				filter[name], tests[name] = m.longOr()
				break
			}
			filter[m.asTyped(name)], tests[name] = m.anyOf(func() (any, rowTest) { return m.filter(depth + 1) })
		case "$and":
			filter[m.asTyped(name)], tests[name] = negated(m.anyOf(func() (any, rowTest) { return negated(m.filter(depth + 1)) }))
		case "$not":
			filter[m.asTyped(name)], tests[name] = negated(m.filter(depth + 1))
		default:
			operator := m.oneOf("gte", "lt", "ne", "not_in", "eq", "in", "gt", "lte", "is_null")
			if name == "word" && m.upTo(1) == 0 {
				operator = m.oneOf("contains", "starts_with", "ends_with")
			}
			if name == "at" && m.upTo(3) == 0 {
				operator = "within"
			}
			filter[name], tests[name] = m.condition(name, operator)
			if m.errs("filters") {
				operator = m.oneOf("like", "=", "")
			}
			if operator != "eq" && operator != "in" || m.upTo(1) == 0 {
				filter[name] = map[string]any{m.asTyped(operator): filter[name]}
			}
		}
	}
	return filter, func(row modelRow) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Values(tests)), func(test rowTest) bool { return !test(row) })
	}
}

func (m *modelRequest) order() ([]string, func(a, b modelRow) int) {
	entries := rapid.Permutation([]string{"n", "word", "at", "doc->v"}).Draw(m.T, "order")[:m.upTo(2)]
	var terms []func(a, b modelRow) int
	for i, column := range entries {
		direction, nulls := m.oneOf("", " asc", " desc"), m.oneOf("", " nulls first", " nulls last")
		entries[i] += m.asTyped(direction + nulls)
		terms = append(terms, func(a, b modelRow) int {
			sign, nullSign := 1, 1
			if direction == " desc" {
				sign = -1
			}
			if nulls == " nulls first" || nulls == "" && direction == " desc" {
				nullSign = -1
			}
			switch aNull, bNull := m.isNull(a, column), m.isNull(b, column); {
			case aNull && bNull:
				return 0
			case aNull:
				return nullSign
			case bNull:
				return -nullSign
			case column == "n":
				return sign * cmp.Compare(*a.N, *b.N)
			case column == "doc->v":
				return sign * compareJSON(a.Doc["v"], b.Doc["v"])
			case column == "word":
				return sign * strings.Compare(*a.Word, *b.Word)
			}
			return sign * a.At.Compare(*b.At)
		})
	}
	if m.errs("order_by") {
		entries = append(entries, m.oneOf(foreignNames...))
	}
	return entries, func(a, b modelRow) int {
		for _, term := range terms {
			if c := term(a, b); c != 0 {
				return c
			}
		}
		return a.ID - b.ID
	}
}

func (m *modelRequest) columns() []string {
	columns := append(rapid.Permutation(modelColumns[1:]).Draw(m.T, "columns")[:m.upTo(2)], "id")
	if m.errs("columns") {
		columns = append(columns, m.oneOf(append([]string{"n", "id"}, foreignNames...)...))
	}
	return rapid.Permutation(columns).Draw(m.T, "columns")
}

// seedRapid sets flags, which is the only way to, so the test cannot be parallel. The command line overrides them.
func seedRapid(t *testing.T, checks int) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(checks)} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = flag.Set(name, value)
			t.Cleanup(func() { _ = flag.Set(name, f.DefValue) })
		}
	}
}

func TestAnyRequestIsRefusedByNameOrGivesWhatTheModelPredicts(t *testing.T) {
	seedRapid(t, 300)
	r := newRequester(t, `
		CREATE TABLE t (id int, tenant int, n smallint, word varchar(9) COLLATE "C", at timestamptz, doc jsonb, tags text[], terms tsvector);
		INSERT INTO pgexport.export_reports (name, source, key_columns, allowed_columns, filter_columns, tenant_column)
		VALUES ('t', 't', '{id}', '{id,word,at,doc}', '{n,tags,terms}', 'tenant');
		UPDATE pgexport.export_settings SET max_queued_per_tenant = NULL`)
	r.Exec(t, "INSERT INTO t SELECT * FROM jsonb_populate_recordset(NULL::t, $1)", modelRows())
	checkAgainstModel(t, r, func(*modelRequest) string { return "t" })
}

// checkAgainstModel sends tenant 1's requests to reports whose rows for that tenant are the model's.
func checkAgainstModel(t *testing.T, r requester, report func(*modelRequest) string) {
	rows := modelRows()
	var refused, partial int
	rapid.Check(t, func(rt *rapid.T) {
		m := &modelRequest{T: rt}
		zone := m.oneOf(modelZones...)
		m.zone, _ = time.LoadLocation(zone) // tzdata is compiled in
		if m.errs("options") {
			zone = m.oneOf("+02:00", "CEST", "UTC'")
		}
		filter, matches := m.filter(0)
		order, compare := m.order()
		columns := m.columns()
		job, _ := json.Marshal(map[string]any{
			"report": report(m), "tenant_id": "1", "filters": filter, "order_by": order, "columns": columns,
			"labels": map[string]string{m.oneOf(modelColumns...): m.word()}, "file_name": m.oneOf(modelWords...),
			"format": m.asTyped(m.oneOf("csv", "xlsx")), "options": map[string]string{"time_zone": m.asTyped(zone)},
		})

		id, err := r.insert(t, string(job))
		if len(m.faults) > 0 {
			pgErr, ok := errors.AsType[*pgconn.PgError](err)
			if !ok || pgErr.Code != "22023" || !slices.Contains(m.faults, pgErr.ColumnName) {
				rt.Fatalf("%s\ngot %v, want a refusal of %v", job, err, m.faults)
			}
			refused++
			return
		}
		var result *pgconn.Result
		if err == nil {
			result, err = r.selectOf(t, id)
		}
		if err != nil {
			rt.Fatalf("%s\n%v", job, err)
		}

		var gotColumns, got, want []string
		for _, field := range result.FieldDescriptions {
			gotColumns = append(gotColumns, field.Name)
		}
		for _, row := range result.Rows {
			got = append(got, string(row[slices.Index(columns, "id")]))
		}
		for _, row := range slices.SortedFunc(slices.Values(rows), compare) {
			if row.Tenant == 1 && matches(row) {
				want = append(want, strconv.Itoa(row.ID))
			}
		}
		if !slices.Equal(gotColumns, columns) || !slices.Equal(got, want) {
			rt.Fatalf("%s\n got %v %v\nwant %v %v", job, gotColumns, got, columns, want)
		}
		if len(want) > 0 && len(want) < len(rows)/2 {
			partial++
		}
	})
	t.Logf("%d refused, %d kept some rows and not others", refused, partial)
	if refused < 20 || partial < 20 {
		t.Error("the generator has stopped covering both outcomes")
	}
}
