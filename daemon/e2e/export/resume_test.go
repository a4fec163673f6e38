package e2e

import (
	"bytes"
	"fmt"
	"syscall"
	"testing"

	"pgexport/sql/pgtest"
)

func TestThriceResumedFileIsTheSame(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ format, compression string }{{"csv", "gzip"}, {"jsonl", "none"}} {
		t.Run(c.format+" "+c.compression, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			testThriceResumed(s, c.format, c.compression, s.file)
			s.waitUntilTidy()
		})
	}
}

// testThriceResumed has one daemon stopped, one killed and one frozen in mid-export, and wakes the
// frozen one while a fourth has the job.
func testThriceResumed(s *site, format, compression string, read func(job) []byte) {
	t := s.t
	// Rows are 50 kB that gzip can hardly shrink, so a segment ends within every stretch of them.
	const stretch, rows = 240, 3*240 + 10
	s.set("small_rows = 0")
	s.dba.Exec(t, fmt.Sprintf(`
		CREATE TABLE noise AS SELECT string_agg(encode(sha512(n::text::bytea), 'base64'), '') AS text FROM generate_series(1, 560) AS n;
		CREATE TABLE ids AS SELECT generate_series(1, %d) AS id;
		ALTER TABLE ids ADD PRIMARY KEY (id);
		CREATE FUNCTION pass_gate(id int) RETURNS boolean LANGUAGE plpgsql STABLE
		AS 'BEGIN PERFORM pg_advisory_lock_shared(id); RETURN pg_advisory_unlock_shared(id); END';
		CREATE VIEW documents AS SELECT id, pass_gate(id), (SELECT text FROM noise) FROM ids`, rows))
	s.addReport("documents", `{"key_columns": ["id"]}`)
	s.addReport("documents", `{"name": "paged", "key_columns": ["id"], "consistency": "keyset"}`)

	daemon := s.serve("--lease", "3s")
	want := read(s.waitFor(s.insert(`{"report": "documents", "format": "`+format+`"}`), "done"))

	gates := &gate{t, s.dba.Conn(t)}
	gates.exec(fmt.Sprintf("SELECT pg_advisory_lock(id) FROM unnest(ARRAY[%d, 2 * %[1]d, 3 * %[1]d, %d]) AS id", stretch, rows))
	id := s.insert(`{"report": "paged", "max_attempts": 9, "format": "` + format + `", "compression": "` + compression + `"}`)
	reach := func(row int) {
		pgtest.Eventually(t, fmt.Sprint("the export stands at row ", row), func() bool {
			return s.job(id).Worker == daemon.Worker && pgtest.Value[bool](t, s.dba, `
				SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = $1::int AND NOT granted
					AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`, row)
		})
	}

	var frozen *process
	for i, interrupt := range []func(*process){
		(*process).stop,
		(*process).kill,
		func(p *process) { frozen = p; p.signal(syscall.SIGSTOP) },
	} {
		row := (i + 1) * stretch
		reach(row)
		var saved int
		pgtest.Eventually(t, "a checkpoint in this stretch", func() bool {
			saved = pgtest.Value[int](t, s.dba, "SELECT coalesce((checkpoint->>'rows')::int, 0) FROM pgexport.export_jobs WHERE id = $1", id)
			return saved > row-stretch
		})
		interrupt(daemon)
		// An attempt that read any of these again would find them gone.
		s.dba.Exec(t, "DELETE FROM ids WHERE id <= $1", saved)
		gates.exec(fmt.Sprintf("SELECT pg_advisory_unlock(%d)", row))
		daemon = s.serve("--lease", "3s")
	}

	reach(rows)
	frozen.signal(syscall.SIGCONT)
	frozen.waitForMetric("pgexport_workers_busy", 0)
	gates.exec("SELECT pg_advisory_unlock_all()")

	j := s.waitFor(id, "done")
	got := read(j)
	if compression == "gzip" {
		got = onlyMember(t, got)
	}
	if !bytes.Equal(got, want) || j.RowsDone != rows {
		t.Errorf("the file has %d bytes and differs from the undisturbed one's %d, or its row is wrong: %+v", len(got), len(want), j)
	}
}
