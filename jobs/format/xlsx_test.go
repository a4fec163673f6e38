package format_test

import (
	"strings"
	"testing"

	"pgexport/jobs/format"
	"pgexport/jobs/format/table"
)

func TestXLSXCells(t *testing.T) {
	t.Parallel()
	_, conn := newDB(t)
	for _, c := range []struct {
		value, cellType, shown string
		warning                table.Warning
	}{
		{`'== note =='`, "text", "== note ==", ""},
		{`'00123'`, "text", "00123", ""},
		{`'1e5'`, "text", "1e5", ""},
		{`' padded '`, "text", " padded ", ""},
		{`''`, "text", "", ""},
		{`E'a\x0bb\r\n<&>\uffff'`, "text", "a\vb\r\n<&>\uffff", ""},
		{`E'_x0041_ _x005F_x0041_ _x0041\x01'`, "text", "_x0041_ _x005F_x0041_ _x0041\x01", ""},

		{`repeat('я', 32767)`, "text", strings.Repeat("я", 32767), ""},
		{`repeat('я', 32768)`, "text", strings.Repeat("я", 32767), table.Truncated},
		{`repeat('😀', 16384)`, "text", strings.Repeat("😀", 16383), table.Truncated},
		{`to_jsonb(repeat('x', 40000))`, "text", `"` + strings.Repeat("x", 32766), table.Truncated},

		{`999999999999999`, "number", "999999999999999", ""},
		{`1100108628127863::bigint`, "text", "1100108628127863", table.AsText},
		{`-1000000000000000`, "text", "-1000000000000000", table.AsText},
		{`0.1234567890123456789`, "text", "0.1234567890123456789", table.AsText},
		{`-0.000123456789012345`, "number", "-0.000123456789012345", ""},
		{`1e-400`, "text", "0." + strings.Repeat("0", 399) + "1", table.AsText},
		{`19.90::numeric(12,2)`, "number", "19.90", ""},
		{`0::numeric(12,2)`, "number", "0.00", ""},
		{`avg(19.9)`, "number", "19.9", ""},
		{`avg(20)`, "number", "20", ""},
		{`'NaN'::float8`, "text", "NaN", table.AsText},
		{`'-Infinity'::float4`, "text", "-Infinity", table.AsText},
		{`'Infinity'::numeric`, "text", "Infinity", table.AsText},
		{`1.5e308::float8`, "text", "1.5e+308", table.AsText},
		{`5e-324::float8`, "text", "5e-324", table.AsText},

		{`'1899-12-29'::date`, "text", "1899-12-29", table.AsText},
		{`'1900-02-28'::date`, "text", "1900-02-28", table.AsText},
		{`'1900-03-01'::date`, "number", "1900-03-01", ""},
		{`'9999-12-31'::date`, "number", "9999-12-31", ""},
		{`'10000-01-01'::date`, "text", "10000-01-01", table.AsText},
		{`'0044-03-15 BC'::date`, "text", "0044-03-15 BC", table.AsText},
		{`'infinity'::date`, "text", "infinity", table.AsText},
		{`'2024-03-31'::date`, "number", "2024-03-31", ""},
		{`'2024-03-31 23:30+00'::timestamptz`, "number", "2024-04-01 01:30:00", ""},
		{`'2024-03-31 23:30'::timestamp`, "number", "2024-03-31 23:30:00", ""},
		{`'9999-12-31 23:59:59'::timestamp`, "number", "9999-12-31 23:59:59", ""},
		{`'9999-12-31 23:59:59.999999'::timestamp`, "text", "9999-12-31 23:59:59.999999", table.AsText},
		{`'1900-02-28 23:59:59'::timestamp`, "text", "1900-02-28 23:59:59", table.AsText},
		{`'-infinity'::timestamptz`, "text", "-infinity", table.AsText},
		{`'24:00'::time`, "text", "24:00:00", table.AsText},
	} {
		file, warnings := request{
			format: "xlsx", query: "SELECT " + c.value + " AS v", Options: format.Options{TimeZone: "Europe/Berlin"},
		}.run(t, conn)
		cell := readCell(t, openWorkbook(t, file), 1, 2)
		equal(t, c.value, []string{cell.Type, cell.Shown}, []string{c.cellType, c.shown})
		equal(t, "warnings of "+c.value, warnings, oneWarning(c.warning))
	}
}

func oneWarning(w table.Warning) format.Warnings {
	if w == "" {
		return nil
	}
	return format.Warnings{"v": {w: 1}}
}

func TestXLSXHeader(t *testing.T) {
	t.Parallel()
	_, conn := newDB(t)
	file, warnings := request{
		format:  "xlsx",
		query:   `SELECT 1 AS id, 2 AS id, 3 AS v`,
		labels:  map[string]string{"id": "=cmd", "v": strings.Repeat("x", 40000)},
		Options: format.Options{SheetName: "Bestellungen"},
	}.run(t, conn)
	rows, err := openWorkbook(t, file).GetRows("Bestellungen")
	must(t, err)
	equal(t, "rows", rows, [][]string{{"=cmd", "=cmd", strings.Repeat("x", 32767)}, {"1", "2", "3"}})
	equal(t, "warnings", warnings, oneWarning(table.Truncated))
}
