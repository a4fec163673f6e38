package export

import (
	"bytes"
	"fmt"
	"syscall"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func TestThriceResumedFileIsTheSame(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ format, compression string }{{"csv", "gzip"}, {"jsonl", "none"}} {
		t.Run(c.format+" "+c.compression, func(t *testing.T) {
			t.Parallel()
			s := rig.NewSite(t)
			testThriceResumed(s, c.format, c.compression, s.File)
			s.WaitUntilTidy()
		})
	}
}

// testThriceResumed has one daemon stopped, one killed and one frozen in mid-export, and wakes the
// frozen one while a fourth has the job.
func testThriceResumed(s *rig.Site, format, compression string, read func(rig.Job) []byte) {
	t := s.T
	// Rows are 50 kB that gzip can hardly shrink, so a segment ends within every stretch of them.
	const stretch, rows = 240, 3*240 + 10
	s.Set("small_rows = 0")
	s.DBA.Exec(t, fmt.Sprintf(`
		CREATE TABLE noise AS SELECT string_agg(encode(sha512(n::text::bytea), 'base64'), '') AS text FROM generate_series(1, 560) AS n;
		CREATE TABLE ids AS SELECT generate_series(1, %d) AS id;
		ALTER TABLE ids ADD PRIMARY KEY (id);
		CREATE FUNCTION pass_gate(id int) RETURNS boolean LANGUAGE plpgsql STABLE
		AS 'BEGIN PERFORM pg_advisory_lock_shared(id); RETURN pg_advisory_unlock_shared(id); END';
		CREATE VIEW documents AS SELECT id, pass_gate(id), (SELECT text FROM noise) FROM ids`, rows))
	s.AddReport("documents", `{"key_columns": ["id"]}`)
	s.AddReport("documents", `{"name": "paged", "key_columns": ["id"], "consistency": "keyset"}`)

	daemon := s.Serve("--lease", "3s")
	want := read(s.WaitFor(s.Insert(`{"report": "documents", "format": "`+format+`"}`), "done"))

	gates := rig.NewGate(t, s.DBA)
	gates.Exec(fmt.Sprintf("SELECT pg_advisory_lock(id) FROM unnest(ARRAY[%d, 2 * %[1]d, 3 * %[1]d, %d]) AS id", stretch, rows))
	id := s.Insert(`{"report": "paged", "max_attempts": 9, "format": "` + format + `", "compression": "` + compression + `"}`)
	reach := func(row int) {
		pgtest.Eventually(t, fmt.Sprint("the export stands at row ", row), func() bool {
			return s.Job(id).Worker == daemon.Worker && pgtest.Value[bool](t, s.DBA, `
				SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = $1::int AND NOT granted
					AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`, row)
		})
	}

	var frozen *rig.Process
	for i, interrupt := range []func(*rig.Process){
		(*rig.Process).Stop,
		(*rig.Process).Kill,
		func(p *rig.Process) { frozen = p; p.Signal(syscall.SIGSTOP) },
	} {
		row := (i + 1) * stretch
		reach(row)
		var saved int
		pgtest.Eventually(t, "a checkpoint in this stretch", func() bool {
			saved = pgtest.Value[int](t, s.DBA, "SELECT coalesce((checkpoint->>'rows')::int, 0) FROM pgexport.export_jobs WHERE id = $1", id)
			return saved > row-stretch
		})
		interrupt(daemon)
		// An attempt that read any of these again would find them gone.
		s.DBA.Exec(t, "DELETE FROM ids WHERE id <= $1", saved)
		gates.Exec(fmt.Sprintf("SELECT pg_advisory_unlock(%d)", row))
		daemon = s.Serve("--lease", "3s")
	}

	reach(rows)
	frozen.Signal(syscall.SIGCONT)
	frozen.WaitForMetric("pgexport_workers_busy", 0)
	gates.Exec("SELECT pg_advisory_unlock_all()")

	j := s.WaitFor(id, "done")
	got := read(j)
	if compression == "gzip" {
		got = rig.OnlyMember(t, got)
	}
	if !bytes.Equal(got, want) || j.RowsDone != rows {
		t.Errorf("the file has %d bytes and differs from the undisturbed one's %d, or its row is wrong: %+v", len(got), len(want), j)
	}
}
