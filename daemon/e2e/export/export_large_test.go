//go:build large

package export

import (
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestLargeOrdersEqualCopy(t *testing.T) { testOrdersEqualCopy(t, 2_000_000) }

func TestLargePgbenchEqualsCopy(t *testing.T) { testPgbenchEqualsCopy(t, 20) }

func TestLargeCell(t *testing.T) {
	s := rig.NewSite(t)
	s.DBA.Exec(t, "CREATE TABLE cell AS SELECT 1 AS id, repeat('0123456789', 10000000) AS text")
	s.AddReport("cell", `{}`)
	s.AddReport("cell", `{"name": "paged", "key_columns": ["id"], "consistency": "keyset"}`)
	s.Serve()

	s.WantCopyOf("TABLE cell", s.ExportData(`"report": "cell"`))
	s.WantCopyOf("TABLE cell", s.ExportData(`"report": "paged"`))
	for _, format := range everyFormat {
		if j := s.WaitFor(s.Insert(`{"report": "cell", "format": "`+format+`"}`), "done"); j.RowsDone != 1 {
			t.Errorf("%s: %+v", format, j)
		}
	}
}
