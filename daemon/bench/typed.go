package main

import (
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
)

//go:embed adbc.py
var adbcScript string

// adbc needs a Python with adbc-driver-postgresql and pyarrow, as docs/performance.md says.
func (r *rig) adbc(name, table string) *contender {
	return r.program(name, func(file string) *exec.Cmd {
		return exec.CommandContext(r.ctx, cmp.Or(os.Getenv("PGEXPORT_ADBC_PYTHON"), "python3"), "-c", adbcScript, r.url, table, file)
	})
}

// afterMany measures a daemon's fifteenth export, and its peak memory over them all.
func (r *rig) afterMany(name string, e export) *contender {
	return &contender{name: name, ours: true, once: true, run: func() (m measure) {
		d := r.serve(e.db, e.env, e.flags...)
		defer d.stop()
		for range 15 {
			m = r.exportOn(d, e)
		}
		return m
	}}
}

func benchTyped(r *rig, out *report) {
	rows := r.rows / 2
	r.firstOrders("half", rows)
	half := func(format string) export {
		return export{db: r.database, jobs: []string{fmt.Sprintf(`{"report": "half", "format": %q}`, format)}, rows: rows}
	}
	var (
		xlsx     = r.ours("pgexport XLSX", half("xlsx"))
		manyXLSX = r.afterMany("pgexport XLSX, a daemon's fifteenth (one run)", half("xlsx"))
		excelize = r.peer("pgx into excelize's stream writer", "excelize", "half")
		parquet  = r.ours("pgexport Parquet", half("parquet"))
		adbc     = r.adbc("ADBC into pyarrow, with zstd", "half")
		generic  = r.peer("pgx into parquet-go's generic writer", "parquet", "half")
	)
	out.addTable(thousands(rows)+" orders", r.race(xlsx, manyXLSX, excelize, parquet, adbc, generic))
	out.addChart("XLSX, "+thousands(rows)+" orders", xlsx, excelize)
	out.addChart("Parquet, "+thousands(rows)+" orders", parquet, adbc, generic)

	out.atLeast("XLSX: speed, against excelize's stream writer", excelize.seconds/xlsx.seconds, 8, "×")
	out.atMost("XLSX: peak memory, also after many jobs", max(xlsx.peakMB, manyXLSX.peakMB), 64, " MB")
	out.atLeast("Parquet: speed, against ADBC into pyarrow", adbc.seconds/parquet.seconds, 1.5, "×")
	out.atLeast("Parquet: speed, against parquet-go's generic writer", generic.seconds/parquet.seconds, 2, "×")
	out.atMost("Parquet: peak memory", parquet.peakMB, 64, " MB")
}

// benchLargeCell takes the worst case: bytes that zstd cannot shrink, in a table with a key.
func benchLargeCell(r *rig, out *report) {
	const cellMB = 300
	r.exec(fmt.Sprintf(`
		CREATE TABLE cells (id integer PRIMARY KEY, cell bytea);
		ALTER TABLE cells ALTER cell SET STORAGE EXTERNAL;
		INSERT INTO cells -- each megabyte is alike, but that is further than zstd looks back
		SELECT 1, string_agg(noise, '') FROM generate_series(1, %d),
			(SELECT string_agg(sha256(int4send(n)), '') AS noise FROM generate_series(1, 1000000 / 32) AS n) AS megabyte;
		INSERT INTO pgexport.export_reports (name, source, key_columns) VALUES ('cells', 'cells', '{id}')`, cellMB))
	defer r.exec("DROP TABLE cells")

	cell := r.ours("pgexport Parquet", export{db: r.database, jobs: []string{`{"report": "cells", "format": "parquet"}`}, rows: 1})
	cell.once = true
	out.addTable(fmt.Sprintf("One cell of %d MB (one run)", cellMB), r.race(cell))
	out.atMost(fmt.Sprintf("Parquet, a cell of %d MB: peak memory, against the cell", cellMB), cell.peakMB/cellMB, 3, "×")
}
