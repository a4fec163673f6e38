package run

import (
	"encoding/json"
	"strings"
	"testing"

	"pgexport/jobs"
)

func TestTheOutputsNamePicksTheFile(t *testing.T) {
	const plain = `"format":"csv","compression":"none"`
	parts := json.RawMessage("[]")
	for _, c := range []struct {
		output string
		flags  jobs.Request
		want   string // part of the request, or of the error
	}{
		{"-", jobs.Request{}, plain},
		{"out", jobs.Request{}, plain},
		{"v1.2/out", jobs.Request{}, plain},
		{"A.XLSX", jobs.Request{}, `"format":"xlsx"`},
		{"a.2024.ndjson.zst", jobs.Request{}, `"format":"jsonl","compression":"zstd"`},
		{"a.tsv.gz", jobs.Request{}, `"format":"csv","compression":"gzip","options":{"delimiter":"tab"}`},
		{"a.zip", jobs.Request{Format: "JSONL"}, `"format":"jsonl","compression":"zip"`},
		{"a.txt", jobs.Request{Format: "csv"}, plain},
		{"-", jobs.Request{Compression: "gzip"}, `"compression":"gzip"`},
		{"-", jobs.Request{Compression: " None"}, plain},
		{"a.xls", jobs.Request{}, "names no format"},
		{"a.json.gz", jobs.Request{}, "names no format"},
		{"a.csv", jobs.Request{Format: "xlsx"}, "drop --format"},
		{"a.csv", jobs.Request{Compression: "gzip"}, "ends in .gz"},
		{"a.gz", jobs.Request{Compression: "zstd"}, "does not fit"},

		{"a.zip", jobs.Request{Parts: parts}, plain},
		{"a.csv.zip", jobs.Request{Parts: parts, Compression: "GZIP"}, `"format":"csv","compression":"gzip"`},
		{"a.csv", jobs.Request{Parts: parts}, "give -o a.csv.zip"},
		{"a.xlsx.zip", jobs.Request{Parts: parts}, "one workbook"},
	} {
		o := order{Request: c.flags}
		var got string
		if err := o.fitTo(c.output); err != nil {
			got = err.Error()
		} else {
			text, _ := json.Marshal(o.Request)
			got = string(text)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("-o %s\n got %s\nwant %s", c.output, got, c.want)
		}
	}
}
