//go:build large

package format_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"pgexport/jobs/format"
	"pgexport/jobs/format/table"
)

func TestLargeWorkbookHasEveryRowOnce(t *testing.T) {
	const total = 2_000_000
	db, conn := newDB(t)
	db.LoadOrders(t, total)
	file, warnings := request{format: "xlsx", query: "SELECT * FROM orders ORDER BY id"}.run(t, conn)
	equal(t, "warnings", warnings, nil)

	book := openWorkbook(t, file)
	var lastIDs []int
	id := 0
	for _, sheet := range book.GetSheetList() {
		rows, err := book.Rows(sheet)
		must(t, err)
		for want := "id"; rows.Next(); want = strconv.Itoa(id + 1) {
			cells, err := rows.Columns(excelize.Options{RawCellValue: true})
			must(t, err)
			if cells[0] != want {
				t.Fatalf("%s has %s where %s should be", sheet, cells[0], want)
			}
			if want != "id" {
				id++
			}
		}
		must(t, rows.Close())
		lastIDs = append(lastIDs, id)
	}
	equal(t, "each sheet's last id", lastIDs, []int{1_048_575, total})
}

func TestLargeCell(t *testing.T) {
	const query = "SELECT '=' || repeat('x', 100000000) AS v"
	want := "=" + strings.Repeat("x", 100_000_000)
	_, conn := newDB(t)
	for name, holds := range map[string]func(file []byte) bool{
		"csv":     func(file []byte) bool { return readCSV(t, file, ',')[1][0] == "'"+want },
		"jsonl":   func(file []byte) bool { return string(file) == `{"v":"`+want+"\"}\n" },
		"parquet": func(file []byte) bool { return readParquet(t, file)[0][0] == want },
		"xlsx":    func(file []byte) bool { return readCell(t, openWorkbook(t, file), 1, 2).Raw == want[:32767] },
	} {
		file, warnings := request{format: name, query: query}.run(t, conn)
		equal(t, name+" holds the cell", holds(file), true)
		equal(t, name+" cuts it", warnings["v"][table.Truncated] == 1, name == "xlsx")
	}
}

// These formats write nothing until they have megabytes.
func TestLargeWriteErrorsInMidFile(t *testing.T) {
	db, _ := newDB(t)
	for _, name := range []string{"xlsx", "parquet"} {
		conn := db.Conn(t)
		r := request{format: name, query: "SELECT md5(n::text) FROM generate_series(1, 2000000) AS n"}
		if _, err := encode(t, conn, r.prepare(t, conn), r.query, fullDisk{}, false); !errors.Is(err, errFull) {
			t.Errorf("%s: got %v, want %v", name, err, errFull)
		}
	}
}

func TestLargeSparkReadsEveryType(t *testing.T) {
	for _, variable := range []string{"PGEXPORT_SPARK3_PYTHON", "PGEXPORT_SPARK4_PYTHON"} {
		t.Run(variable, pythonReader{name: "spark", variable: variable, options: format.Options{PortableTypes: true}}.readsEveryType)
	}
}
