//go:build interop

package parts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestInteropReadersOpenPiecesAndParts(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(5000)
	s.Serve()
	dir := t.TempDir()
	save := func(name, request string) {
		rig.Must(t, os.WriteFile(filepath.Join(dir, name), s.Export(request), 0o600))
	}

	save("pieces.zip", `{"format": "parquet", "parts": [{"report": "all_orders", "name": "Aufträge"}], "options": {"max_file_rows": 2000}}`)
	want(t, "Python", run(t, dir, "python3", "-c", "import zipfile; z = zipfile.ZipFile('pieces.zip'); print(z.testzip(), *z.namelist())"),
		"None Aufträge-00001.parquet Aufträge-00002.parquet Aufträge-00003.parquet manifest.json")
	run(t, dir, "unzip", "-q", "pieces.zip")
	want(t, "DuckDB", run(t, dir, "duckdb", "-no-init", "-csv", "-noheader", "-c", "SELECT count(DISTINCT id), sum(total) FROM '*.parquet'"),
		strings.Fields(string(s.CopyOut("SELECT count(*), sum(total) FROM orders")))[1])

	save("book.xlsx", `{"format": "xlsx", "parts": [{"report": "all_orders", "name": "One", "columns": ["id"], "filters": {"id": 1}},
		{"report": "all_orders", "name": "Two", "columns": ["id"], "filters": {"id": 2}, "column_formats": {"id": {"decimals": 2}}}]}`)
	const everySheet = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,true,false,false,-1"
	run(t, dir, "soffice", "--headless", "-env:UserInstallation=file://"+t.TempDir(), "--convert-to", everySheet, "book.xlsx")
	want(t, "LibreOffice", run(t, dir, "cat", "book-One.csv", "book-Two.csv"), "id\n1\nid\n2.00")
}
