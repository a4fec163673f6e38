package format_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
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
		{`'NaN'::numeric`, "NaN", table.NeedsCast},
		{`sum(1.5::numeric(12,2))`, "1.50", table.NeedsCast},
		{`sum(1.5)::numeric(12,2)`, "1.50", ""},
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

func TestParquetPortableTypes(t *testing.T) {
	t.Parallel()
	_, conn := newDB(t)
	file, _ := request{
		format: "parquet", Options: format.Options{PortableTypes: true},
		query: `SELECT uuid '` + sampleUUID + `' AS id, time '24:00' AS "Id", ARRAY[time '09:30:00.5'] AS "ID_2", 1 AS n`,
	}.run(t, conn)
	var schema []string
	for _, field := range openParquet(t, file).Schema().Fields() {
		schema = append(schema, field.Name()+" "+parquetType(field))
	}
	equal(t, "schema", schema, []string{"id STRING", "Id_3 STRING", "ID_2 LIST<STRING>", "n INT(32,true)"})
	equal(t, "rows", readParquet(t, file), [][]string{{sampleUUID, "24:00:00", `{"09:30:00.5"}`, "1"}})
}

// A reader skips a row group by these, so a wrong one would lose rows without an error.
func TestParquetStatisticsTakeInEveryValue(t *testing.T) {
	t.Parallel()
	_, conn := newDB(t)
	loadArbitrary(t, conn, 200)
	// The padding spreads the rows over several pages, and the last row is larger than a batch.
	file, _ := request{format: "parquet", query: `
		SELECT *, nullif(v5, 'NaN'), nullif(v6, 'NaN'), repeat(chr(65 + n::int / 8), CASE n WHEN 200 THEN 5000000 ELSE 40000 END)
		FROM arbitrary ORDER BY n`}.run(t, conn)
	unbounded := 0
	for _, chunk := range openParquet(t, file).RowGroups()[0].ColumnChunks() {
		chunk := chunk.(*parquet.FileColumnChunk)
		lower, upper, bounded := chunk.Bounds()
		if !bounded {
			unbounded++
		}
		reader := parquet.NewColumnChunkValueReader(chunk)
		var nulls int64
		for value := make([]parquet.Value, 1); ; {
			if n, err := reader.ReadValues(value); n == 0 {
				equal(t, "the end", errors.Is(err, io.EOF), true)
				break
			}
			if value[0].IsNull() {
				nulls++
			} else if bounded && (chunk.Type().Compare(lower, value[0]) > 0 || chunk.Type().Compare(upper, value[0]) < 0) {
				t.Fatalf("%s: %.80s is outside %s to %s", chunk.Type(), value[0], lower, upper)
			}
		}
		equal(t, "nulls", chunk.NullCount(), nulls)
		must(t, reader.Close())
	}
	equal(t, "columns with no bounds, which are those with a NaN", unbounded, 2)
}
