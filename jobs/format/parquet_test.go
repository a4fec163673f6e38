package format_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	parquetformat "github.com/parquet-go/parquet-go/format"

	"pgexport/jobs/format"
	"pgexport/jobs/format/table"
)

func TestParquetValuesWithNoExactForm(t *testing.T) {
	t.Parallel()
	_, conn := newDB(t)
	for _, c := range []struct {
		value, want string
		warning     table.Warning
	}{
		{`'NaN'::numeric(12,2)`, null, table.AsNull},
		{`'{1,NaN}'::numeric(3,1)[]`, `{"1.0",NULL}`, table.AsNull},
		{`'NaN'::numeric`, "NaN", ""},
		{`'NaN'::float8`, "NaN", ""},
		{`'infinity'::date`, null, table.AsNull},
		{`'5874897-12-31'::date`, "5874897-12-31", ""},
		{`'-infinity'::timestamptz`, null, table.AsNull},
		{`'294276-12-31'::timestamp`, null, table.AsNull},
		{`'24:00'::time`, null, table.AsNull},
		{`'-92233720368547758.08'::money`, "-92233720368547758.08", ""},
		{`'{{1,2},{3,4}}'::int[]`, `{"1","2","3","4"}`, table.Flattened},
		{`'[0:1]={1,2}'::int[]`, `{"1","2"}`, table.Flattened},
		{`'2024-03-31 23:30+00'::timestamptz`, "2024-03-31 23:30:00+00", ""},
	} {
		file, warnings := request{
			format: "parquet", query: "SELECT " + c.value + " AS v", Options: format.Options{TimeZone: "Europe/Berlin"},
		}.run(t, conn)
		equal(t, c.value, readParquet(t, file), [][]string{{c.want}})
		equal(t, "warnings of "+c.value, warnings, oneWarning(c.warning))
	}
}

func TestParquetRowGroupsAreBoundedInBytes(t *testing.T) {
	t.Parallel()
	_, conn := newDB(t)
	file, _ := request{format: "parquet", query: `SELECT n, repeat('я', 512 * 1024) FROM generate_series(1, 34) AS n`}.run(t, conn)
	var rows []int64
	for _, group := range openParquet(t, file).Metadata().RowGroups {
		rows = append(rows, group.NumRows)
		equal(t, "codec", group.Columns[1].MetaData.Codec, parquetformat.Zstd)
	}
	equal(t, "rows in each group", rows, []int64{32, 2})
}

func TestParquetBoundsAreShortAndTrue(t *testing.T) {
	t.Parallel()
	_, conn := newDB(t)
	for value, whole := range map[string]string{
		`repeat('a', 1000)`: strings.Repeat("a", 1000),
		`repeat('花', 1000)`: strings.Repeat("花", 1000),
		`ARRAY[repeat(U&'\+10FFFF', 17) || repeat('z', 99)]`: strings.Repeat("\U0010ffff", 17) + strings.Repeat("z", 99),
	} {
		file, _ := request{format: "parquet", query: "SELECT " + value}.run(t, conn)
		statistics := openParquet(t, file).Metadata().RowGroups[0].Columns[0].MetaData.Statistics
		lower, upper := string(statistics.MinValue), string(statistics.MaxValue)
		if lower > whole || upper < whole || len(lower+upper) > 150 || !utf8.ValidString(lower) || !utf8.ValidString(upper) {
			t.Errorf("%s lies between %.80q and %.80q", value, lower, upper)
		}
	}
}
