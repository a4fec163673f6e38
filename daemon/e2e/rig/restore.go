package rig

import (
	"os/exec"
	"path/filepath"

	"pgexport/sql/pgtest"
)

// Backup is pg_dump. The function that it returns is pg_restore into a new database, and
// gives a site there with the same logins, store and environment.
func (s *Site) Backup() (restore func() *Site) {
	s.T.Helper()
	run := func(program string, args ...string) {
		if output, err := exec.CommandContext(s.T.Context(), pgtest.Program(s.T, program), args...).CombinedOutput(); err != nil {
			s.T.Fatalf("%s: %v\n%s", program, err, output)
		}
	}
	archive := filepath.Join(s.T.TempDir(), "backup")
	run("pg_dump", "--format", "custom", "--file", archive, s.DBA.URL)
	return func() *Site {
		restored := *s
		restored.DBA = s.DBA.Sibling(s.T)
		restored.App, restored.Exporter = s.App.In(restored.DBA), s.Exporter.In(restored.DBA)
		run("pg_restore", "--exit-on-error", "--dbname", restored.DBA.URL, archive)
		return &restored
	}
}
