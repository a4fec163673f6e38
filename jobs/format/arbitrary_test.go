package format_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"
)

type generator = rapid.Generator[string]

func printing[T any](g *rapid.Generator[T]) *generator {
	return rapid.Map(g, func(v T) string { return fmt.Sprint(v) })
}

func orNull(g *generator) *generator { return rapid.OneOf(g, g, g, g, rapid.Just(null)) }

// instants are in or near Excel's range more often than not.
func instants(layoutAfterYear string) *generator {
	micros := func(year int) int64 { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro() }
	return rapid.Custom(func(t *rapid.T) string {
		year := rapid.OneOf(rapid.IntRange(1890, 2090), rapid.IntRange(2000, 2030), rapid.IntRange(-4000, 290_000)).Draw(t, "year")
		at := micros(year) + rapid.Int64Range(0, 365*86400).Draw(t, "seconds")*1e6 + rapid.Int64Range(0, 999_999).Draw(t, "micros")
		return timeLiteral(time.UnixMicro(at), layoutAfterYear)
	})
}

func decimals(whole, fraction int) *generator {
	return rapid.StringMatching(fmt.Sprintf(`-?[0-9]{1,%d}\.[0-9]{0,%d}`, whole, fraction))
}

// texts favour the pieces that one format or another treats specially.
var texts = rapid.Map(
	rapid.SliceOfN(rapid.OneOf(
		rapid.SampledFrom(strings.Split("=|+|-|@|＝|＠| |\t|\r|\n|\"|'|,|;|\\|\\.|_|_x|000D|0041|_x005F_|\x01|\x0b|\x7f|\u0085|\ufffe|\uffff|<|&|]]>|😀", "|")),
		rapid.StringN(0, 3, -1),
	), 0, 6),
	func(pieces []string) string { return strings.ReplaceAll(strings.Join(pieces, ""), "\x00", "") })

var notFinite = rapid.SampledFrom([]string{"NaN", "Infinity", "-Infinity"})

// arbitraryColumns have only values that every format can hold, if need be as text.
var arbitraryColumns = []struct {
	sqlType string
	values  *generator
}{
	{"text", texts},
	{"boolean", printing(rapid.Bool())},
	{"smallint", printing(rapid.Int16())},
	{"integer", printing(rapid.Int32())},
	{"bigint", printing(rapid.Int64())},
	{"real", rapid.OneOf(printing(rapid.Float32()), printing(rapid.Float32()), notFinite)},
	{"float8", rapid.OneOf(printing(rapid.Float64()), printing(rapid.Float64()), notFinite)},
	{"numeric", rapid.OneOf(decimals(8, 8), decimals(50, 50), rapid.StringMatching(`-?[0-9]{1,17}e-?[0-9]{1,2}`), notFinite)},
	{"numeric(9,3)", decimals(6, 3)},
	{"numeric(18,4)", decimals(14, 4)},
	{"numeric(38,9)", decimals(29, 9)},
	{"numeric(20,-2)", decimals(21, 0)},
	{"money", decimals(16, 2)},
	{"date", instants("-01-02")},
	{"time", rapid.StringMatching(`(0[0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]\.[0-9]{1,6}`)},
	{"timestamp", instants("-01-02 15:04:05.999999")},
	{"timestamptz", instants("-01-02 15:04:05.999999-07")},
	{"interval", rapid.StringMatching(`-?[0-9]{1,3} months -?[0-9]{1,3} days -?[0-9]{1,6}\.[0-9]{6} seconds`)},
	{"uuid", rapid.StringMatching(`[0-9a-f]{32}`)},
	{"inet", rapid.StringMatching(`192\.0\.2\.[1-9](/2[0-9])?`)},
	{"bytea", rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return `\x` + hex.EncodeToString(b) })},
	{"jsonb", rapid.Map(rapid.MapOfN(texts, texts, 0, 2), func(m map[string]string) string {
		text, _ := json.Marshal(m)
		return string(text)
	})},
	{"bigint[]", rapid.Map(rapid.SliceOf(orNull(printing(rapid.Int64()))), arrayLiteral)},
	{"text[]", rapid.Map(rapid.SliceOfN(orNull(texts), 0, 3), arrayLiteral)},
	{"numeric(9,3)[]", rapid.Map(rapid.SliceOf(orNull(decimals(6, 3))), arrayLiteral)},
}

const arbitraryQuery = "SELECT * FROM arbitrary ORDER BY n"

// loadArbitrary fills the table arbitrary (v0, v1, ..., n), the same way each time.
func loadArbitrary(t *testing.T, conn *pgx.Conn, rows int) {
	t.Helper()
	var values, arrays, names []string
	var args []any
	for i, c := range arbitraryColumns {
		names = append(names, fmt.Sprint("v", i))
		values = append(values, fmt.Sprintf("nullif(v%d, '%s')::%s AS v%[1]d", i, null, c.sqlType))
		arrays = append(arrays, fmt.Sprintf("$%d::text[]", i+1))
		args = append(args, rapid.SliceOfN(orNull(c.values), rows, rows).Example(i))
	}
	execute(t, conn, fmt.Sprintf("CREATE TABLE arbitrary AS SELECT %s, n FROM unnest(%s) WITH ORDINALITY AS r (%s, n)",
		strings.Join(values, ", "), strings.Join(arrays, ", "), strings.Join(names, ", ")), args...)
}

// checkArbitrary has PostgreSQL parse what was read from a file, and compare it with the table.
func checkArbitrary(t *testing.T, conn *pgx.Conn, records [][]string) {
	t.Helper()
	for i, c := range arbitraryColumns {
		var read []string
		for _, record := range records {
			read = append(read, record[i])
		}
		rows, _ := conn.Query(t.Context(), fmt.Sprintf(`
			SELECT format('row %%s: wrote %%L, read %%L', n, v%d, read)
			FROM arbitrary FULL JOIN unnest($1::text[]) WITH ORDINALITY AS r (read, n) USING (n)
			WHERE v%[1]d IS DISTINCT FROM nullif(read, '%s')::%s LIMIT 3`, i, null, c.sqlType), read)
		differences, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil || len(differences) > 0 {
			t.Errorf("%s: %v %q", c.sqlType, err, differences)
		}
	}
}
