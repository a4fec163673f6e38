//go:build large

package e2e

import (
	"testing"
)

func TestLargeOrdersEqualCopy(t *testing.T) { testOrdersEqualCopy(t, 2_000_000) }

func TestLargePgbenchEqualsCopy(t *testing.T) { testPgbenchEqualsCopy(t, 20) }

func TestLargeCell(t *testing.T) {
	s := newSite(t)
	s.dba.Exec(t, "CREATE TABLE cell AS SELECT 1 AS id, repeat('0123456789', 10000000) AS text")
	s.addReport("cell", `{}`)
	s.addReport("cell", `{"name": "paged", "key_columns": ["id"], "consistency": "keyset"}`)
	s.serve()

	s.wantCopyOf("TABLE cell", s.exportData(`"report": "cell"`))
	s.wantCopyOf("TABLE cell", s.exportData(`"report": "paged"`))
	for _, format := range everyFormat {
		if j := s.waitFor(s.insert(`{"report": "cell", "format": "`+format+`"}`), "done"); j.RowsDone != 1 {
			t.Errorf("%s: %+v", format, j)
		}
	}
}
