package pace

import (
	"fmt"
	"testing"

	"pgexport/sql/pgtest"
)

func TestAJobLeavesTheLastConnectionsOfEachLimit(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(*site, int) string{
		"the login's": func(s *site, n int) string {
			return fmt.Sprintf("ALTER ROLE %s CONNECTION LIMIT %d", s.Exporter.User, n)
		},
		"the database's": func(s *site, n int) string {
			return fmt.Sprintf("ALTER DATABASE %s CONNECTION LIMIT %d", pgtest.Value[string](s.T, s.DBA, "SELECT current_database()"), n)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, pgtest.New(t))
			super := s.DBA.Super(t)
			s.Serve("--parallel=4")
			id := s.Insert(longJob)
			s.waitUntil(id, "cardinality(backend_pids) = 4")

			super.Exec(t, limit(s, pgtest.Value[int](t, super, "SELECT count(*) FROM pg_stat_activity WHERE usename = $1", s.Exporter.User)+2))
			s.waitUntil(id, "cardinality(backend_pids) < 4")
			super.Exec(t, limit(s, 100))
			s.waitUntil(id, "cardinality(backend_pids) = 4")
			s.wantEveryRow(s.finish(id))
			s.ExpectStory(id, "done")
		})
	}
}
