//go:build interop

package feed

import (
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func TestInteropFeedThroughPgBouncer(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadFeed(3000)
	s.DBA.Exec(t, "CREATE VIEW some_unsent AS SELECT * FROM unsent LIMIT 1000")
	s.Serve("--database-url", pgtest.PgBouncer(t, s.Exporter).URL, "--direct-url", s.Exporter.URL)

	for _, source := range []string{"some_unsent", "some_unsent", "unsent", "unsent"} {
		setFeed(s, "source = $1", source)
		s.Export(rig.FeedJob)
	}
	wantSentOnce(s, 3000)
}
