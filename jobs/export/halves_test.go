package export

import (
	"fmt"
	"os"
	"testing"

	"pgexport/sql"
	"pgexport/sql/pgtest"
)

// scattered has keys that must be sorted, as UUIDs and as the text that Prisma makes of them. One is null.
var scattered = fmt.Sprintf(`
	CREATE TABLE t AS SELECT md5(nullif(n, 7)::text)::uuid AS id, md5(n::text) AS name, n FROM generate_series(1, %d) AS n; ANALYZE t;
	CREATE VIEW broken AS SELECT *, 1 / (CASE WHEN id > 'f0000000-0000-0000-0000-000000000000' THEN 0 ELSE 1 END) AS quotient FROM t;
	CREATE VIEW stamped AS SELECT * FROM t WHERE n IS DISTINCT FROM current_date - '1000-01-01';
	CREATE VIEW grouped AS SELECT md5(name)::uuid AS id, sum(n) FROM t GROUP BY 1`, sliceRows)

func TestHalvesOfAKeyThatMustBeSorted(t *testing.T) {
	r := newRig(t, scattered)
	disk, err := os.MkdirTemp("/var/tmp", "pgexport-test") // /tmp may be memory, where no half is kept
	r.must(err)
	t.Cleanup(func() { r.must(os.Remove(disk)) })
	t.Setenv("TMPDIR", disk)

	spec, want := inParallel(specOf("t", "id uuid")), r.copyOf("SELECT * FROM t ORDER BY id")
	wantConnections := func(r *rig, n int64) {
		r.Helper()
		if opened := r.source.Stat().NewConnsCount(); opened != n {
			r.Errorf("it opened %d connections, want %d", opened, n)
		}
	}

	t.Run("change no byte", func(t *testing.T) {
		descending, binary := specOf("t", "id uuid"), specOf("t", "name text")
		descending.Plan.Ordering, descending.Plan.KeyOrdered, descending.Plan.KeyDescending = "s.id DESC", false, true
		binary.Plan.Format = "parquet"
		for _, spec := range []testSpec{specOf("t", "id uuid"), descending, binary} {
			r := r.in(t)
			r.readFrom(r.db, 4)
			if spec.Plan.Format == "parquet" { // it writes nothing until the end
				r.wantSame(r.export(inParallel(spec)), r.export(spec))
				continue
			}
			run, resume := r.startPaused(claimed(inParallel(spec)))
			pgtest.Eventually(t, "the later half to be kept", func() bool { stat := r.source.Stat(); return stat.IdleConns() == 1 })
			resume()
			r.wantSame(run.file(), r.copyOf(spec.Plan.Select()))
		}
	})
	t.Run("show one moment", func(t *testing.T) {
		r := r.in(t)
		p := r.holdSecondConnection()
		run, resume := r.startPaused(claimed(spec))
		r.db.Exec(t, "INSERT INTO t VALUES ('ffffffff-0000-0000-0000-000000000000')")
		defer r.db.Exec(t, "DELETE FROM t WHERE n IS NULL")
		p.Reconnect()
		pgtest.Eventually(t, "the later half to be kept", func() bool { return r.source.Stat().IdleConns() == 1 })
		resume()
		r.wantSame(run.file(), want)
	})
	t.Run("with no second connection", func(t *testing.T) {
		r := r.in(t)
		p := r.holdSecondConnection()
		defer p.Reconnect()
		r.wantSame(r.export(spec), want)
	})
	t.Run("when the disk fills", func(t *testing.T) {
		r := r.in(t)
		p := r.holdSecondConnection()
		run, resume := r.startPaused(claimed(spec))
		t.Setenv("TMPDIR", disk+"/missing")
		p.Reconnect()
		r.awaitSecondGivingUp()
		resume()
		r.wantSame(run.file(), want)
	})
	t.Run("not without a temporary directory", func(t *testing.T) {
		r := r.in(t)
		r.readFrom(r.db, 4)
		t.Setenv("TMPDIR", disk+"/missing")
		r.wantSame(r.export(spec), want)
		wantConnections(r, 1)
	})
	t.Run("not of a view that groups, or reads the clock", func(t *testing.T) {
		for _, view := range []string{"grouped", "stamped"} {
			r := r.in(t)
			r.readFrom(r.db, 4)
			r.wantSame(r.export(inParallel(specOf(view, "id uuid"))), r.copyOf("SELECT * FROM "+view+" ORDER BY id"))
			wantConnections(r, 1)
		}
	})
	t.Run("fail together", func(t *testing.T) {
		run := r.in(t).start(claimed(inParallel(specOf("broken", "id uuid"))), nil)
		if err := run.failure(); sql.State(err) != "22012" {
			t.Errorf("got %v", err)
		}
	})
}
