package parts

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

// joined puts CSV pieces back together, each of which must have the first one's header.
func joined(t *testing.T, archive rig.Archive) (whole []byte, rows []int64) {
	t.Helper()
	header, _, _ := bytes.Cut(archive.Files[0].Content, []byte("\n"))
	whole = append(bytes.Clone(header), '\n')
	for _, m := range archive.Files {
		own, body, _ := bytes.Cut(m.Content, []byte("\n"))
		want(t, "the header of "+m.Name, own, header)
		whole, rows = append(whole, body...), append(rows, m.Rows)
	}
	return whole, rows
}

func TestPiecesTogetherEqualTheWhole(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadFeed(3000)
	s.AddReport("orders", `{"name": "snapshot", "key_columns": ["id"]}`)
	s.AddReport("orders", `{"name": "keyset", "key_columns": ["id"], "consistency": "keyset"}`)
	s.Serve()
	const columns = `"columns": ["id", "total", "created_at"]`
	whole := s.Export(`{"report": "snapshot", ` + columns + `}`)

	for _, report := range []string{"snapshot", "keyset", "feed"} {
		archive := rig.Unzip(t, s.Export(fmt.Sprintf(`{"report": %q, %s, "options": {"max_file_rows": "1000"}}`, report, columns)))
		file, rows := joined(t, archive)
		want(t, report, fmt.Sprint(archive.Files[2].Name, archive.Files[2].Deflated, rows, bytes.Equal(file, whole)),
			fmt.Sprint(report+"-00003.csv", true, []int{1000, 1000, 1000}, true))
	}
	want(t, "unmarked rows", pgtest.Value[int](t, s.DBA, "SELECT count(*) FROM orders WHERE NOT exported"), 0)

	s.DBA.Exec(t, `UPDATE pgexport.export_reports SET options = '{"max_file_rows": 2999}'`)
	want(t, "an empty report", rig.Unzip(t, s.Export(`{"report": "feed", "compression": "zip"}`)).Names(), []string{"feed-00001.csv"})
	workbooks := rig.Unzip(t, s.Export(`{"report": "snapshot", "columns": ["id"], "format": "xlsx"}`))
	want(t, "the last workbook", rig.FirstSheet(t, workbooks.Files[1].Content), [][]string{{"id"}, {"3000"}})
}

func TestNoPiecePassesMaxFileBytes(t *testing.T) {
	t.Parallel()
	const limit, rows = 10_000_000, 240
	s := rig.NewSite(t)
	// Each row repeats the one before it, but further back than a compressor looks.
	s.DBA.Exec(t, fmt.Sprintf(`CREATE TABLE noise AS SELECT n %% 80 AS id, string_agg(encode(sha512(n::text::bytea), 'base64'), '') AS text
			FROM generate_series(1, 80 * 350) AS n GROUP BY 1;
		CREATE VIEW v AS SELECT n, a.text AS a, b.text AS b FROM generate_series(1, %d) AS n
			JOIN noise a ON a.id = n * 2 %% 80 JOIN noise b ON b.id = (n * 2 + 1) %% 80`, rows))
	s.AddReport("v", `{"key_columns": ["n"]}`)
	s.Serve()
	for _, kind := range []string{`"format": "jsonl"`, `"compression": "gzip"`, `"compression": "zstd"`, `"format": "xlsx"`, `"format": "parquet"`} {
		archive := rig.Unzip(t, s.Export(fmt.Sprintf(`{"report": "v", %s, "options": {"max_file_bytes": %d}}`, kind, limit)))
		var total int64
		for _, m := range archive.Files {
			total += m.Rows
		}
		if first := archive.Files[0].Bytes; total != rows || len(archive.Files) != 2 || first > limit || first < limit*2/3 {
			t.Errorf("%s: %d rows in %d pieces, the first of %d bytes", kind, total, len(archive.Files), first)
		}
	}
}

func TestPiece10001FailsTheJob(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.DBA.Exec(t, "CREATE VIEW v AS SELECT generate_series(1, 10001) AS n")
	s.AddReport("v", `{}`)
	s.Serve()
	const request = `{"report": "v", "filters": {"n": {"lte": %d}}, "options": {"max_file_rows": 1}}`
	want(t, "pieces", len(rig.Unzip(t, s.Export(fmt.Sprintf(request, 10_000))).Files), 10_000)
	if job := s.WaitFor(s.Insert(fmt.Sprintf(request, 10_001)), "failed"); job.ErrorCode != "invalid_request" || !strings.Contains(job.Error, "10,000 pieces") {
		t.Errorf("it failed with %s: %s", job.ErrorCode, job.Error)
	}
}
