// Package pace tests what exports may take of the source, and what a DBA sees of that.
package pace

import (
	"fmt"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/jobs/read"
	"pgexport/jobs/source/pace"
	"pgexport/sql/pgtest"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	rows    = read.MinParallelRows + 10_000
	longJob = `{"report": "long", "options": {"profile": "data"}}`
)

// site has the report long, which takes a millisecond a row for as long as the gate is shut.
type site struct {
	*rig.Site
	gate *rig.Gate
}

func newSite(t *testing.T, db *pgtest.DB) *site {
	t.Helper()
	s := &site{Site: rig.NewSiteOn(t, db)}
	s.DBA.Exec(t, fmt.Sprintf(`
		CREATE TABLE numbers AS SELECT generate_series(1, %d) AS id;
		ALTER TABLE numbers ADD PRIMARY KEY (id);
		ANALYZE numbers;
		CREATE FUNCTION dawdle(integer) RETURNS text LANGUAGE plpgsql STABLE COST 1 AS $$
		BEGIN
			IF NOT pg_try_advisory_xact_lock_shared(1) THEN PERFORM pg_sleep(0.001); END IF;
			RETURN repeat('x', 200);
		END $$;
		CREATE VIEW long AS SELECT id, dawdle(id) FROM numbers`, rows))
	s.AddReport("long", `{"key_columns": ["id"]}`)
	s.AddReport("long", `{"name": "paged", "key_columns": ["id"], "consistency": "keyset"}`)
	s.Set("small_rows = 0")
	s.gate = rig.ShutGate(t, s.DBA)
	return s
}

func (s *site) slowDown() { s.Set("slow_when = 'SELECT true'") }
func (s *site) speedUp()  { s.Set("slow_when = 'SELECT false'") }

// waitUntil returns when the job's row of export_running meets a condition.
func (s *site) waitUntil(id, condition string) {
	s.T.Helper()
	rig.WaitUntilTrue(s.T, s.App, "SELECT EXISTS (SELECT FROM pgexport.export_running WHERE id = $1 AND "+condition+")", id)
}

// waitUntilPaused returns when the job has paused at the slowest pace.
func (s *site) waitUntilPaused(id string) {
	s.T.Helper()
	s.waitUntil(id, fmt.Sprintf(`pace = %v AND EXISTS (
		SELECT FROM pgexport.export_jobs WHERE id = $1 AND (spent ->> 'paced_seconds')::float > 0)`, pace.Slowest))
}

// finish lets the job end, and returns its file.
func (s *site) finish(id string) []byte {
	s.T.Helper()
	s.speedUp()
	s.gate.Open()
	return s.File(s.WaitFor(id, "done"))
}

func (s *site) wantEveryRow(file []byte) {
	s.T.Helper()
	s.WantCopyOf("SELECT id, repeat('x', 200) AS dawdle FROM numbers ORDER BY id", file)
}

// times are those of a finished event, in seconds.
type times struct {
	FirstRow float64 `json:"first_row_seconds"`
	Reading  float64 `json:"reading_seconds"`
	Paced    float64 `json:"paced_seconds"`
	Writing  float64 `json:"writing_seconds"`
}

func (s *site) times(id string) times {
	s.T.Helper()
	return pgtest.Value[times](s.T, s.App, "SELECT detail FROM pgexport.export_events WHERE job_id = $1 AND kind = 'finished'", id)
}
