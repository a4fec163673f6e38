package export

import (
	"bytes"
	"testing"

	"pgexport/jobs/format"
	"pgexport/jobs/format/table"
)

func TestTailoredCSVInSlices(t *testing.T) {
	t.Parallel()
	r := newRig(t, accounts)
	spec := specOf("v", "id bigint")
	spec.Plan.Options.Profile, spec.Plan.Options.Encoding = "spreadsheet", "utf-16le"
	spec.Plan.ColumnFormats = map[string]format.ColumnFormat{"amount": {Percent: true}}
	file := r.exportOnTwo(spec)
	r.wantSame(file, r.export(spec))
	if marks, percents := bytes.Count(file, []byte("\xff\xfe")), bytes.Count(file, []byte("%\x00")); marks != 1 || percents != sliceRows {
		t.Errorf("the file has %d byte order marks and %d percent signs", marks, percents)
	}
}

func TestResumeKeepsTheDialectAndTheWarnings(t *testing.T) {
	t.Parallel()
	r := newRig(t, noise(3.5)+"; UPDATE t SET kind = 'Müller, Иван'")
	spec := specOf("v", "kind text", "id bigint")
	spec.Plan.Options.Dialect = format.Dialect{Encoding: "windows-1252", Quote: "all", LineEnding: "crlf"}
	want := r.export(spec)

	run := r.start(r.interrupt(r.interrupt(claimed(byKeyset(spec)))), nil)
	r.wantSame(run.file(), want)
	if got := run.result.Warnings["kind"][table.Replaced]; got != run.result.Rows {
		t.Errorf("%d values count as replaced, want one in each of %d rows", got, run.result.Rows)
	}
}
