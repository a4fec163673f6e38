//go:build interop

package pace

import (
	"testing"

	"pgexport/sql/pgtest"
)

func TestInteropExportsYieldThroughPgBouncer(t *testing.T) {
	t.Parallel()
	s := newSite(t, pgtest.NewServer(t).New(t))
	wantExportsToYield(t, s, s.App, "--database-url", pgtest.PgBouncer(t, s.Exporter).URL)
}
