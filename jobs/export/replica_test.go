package export

import (
	"testing"
	"time"

	"pgexport/jobs/source"
	"pgexport/sql"
	"pgexport/sql/pgtest"
)

func TestReplica(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t, "max_standby_streaming_delay=0", "autovacuum=off") // no conflict but the test's own
	db := primary.Empty(t)
	db.Exec(t, accounts)
	replica := primary.Replica(t)
	r := rigOn(t, db.On(replica))
	now := func(spec testSpec) testSpec {
		spec.WALPosition = pgtest.Value[string](t, db, "SELECT pg_current_wal_flush_lsn()::text")
		return claimed(spec)
	}
	write := func(statement string) { db.Exec(t, "SET LOCAL synchronous_commit = on;"+statement) }

	t.Run("slices", func(t *testing.T) {
		r := r.in(t)
		r.wantSame(r.exportOnTwo(now(specOf("v", "id bigint"))), r.copyOf("SELECT * FROM v ORDER BY id"))
	})

	t.Run("lag", func(t *testing.T) {
		r := r.in(t)
		super := r.db.Super(t)
		super.Exec(t, "SELECT pg_wal_replay_pause()")
		pgtest.Eventually(t, "replay to pause", func() bool {
			return pgtest.Value[string](t, super, "SELECT pg_get_wal_replay_pause_state()") == "paused"
		})
		write("INSERT INTO t VALUES (0, 1)")
		committed := pgtest.Value[time.Time](t, db, "SELECT clock_timestamp()")

		spec := now(querySpec("SELECT * FROM t WHERE id = 0"))
		patient := r.start(spec, nil)
		spec.ReplicaWait = 50 * time.Millisecond
		r.start(claimed(spec), nil).wantFailure(source.ErrReplicaBehind)

		super.Exec(t, "SELECT pg_wal_replay_resume()")
		r.wantSame(patient.file(), []byte("id,amount\n0,1\n"))
		if asOf := patient.result.AsOf; asOf.After(committed) {
			t.Errorf("as_of is %v, but the last commit was before %v", asOf, committed)
		}
	})

	t.Run("recovery conflict", func(t *testing.T) {
		run := r.in(t).start(querySpec("SELECT pg_sleep(3600)::text FROM t"), nil)
		run.await("wait_event = 'PgSleep'")
		write("ALTER TABLE t ADD COLUMN extra text")
		if err := run.failure(); sql.State(err) != "40001" || !sql.Passing(err) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("restart and promotion", func(t *testing.T) {
		r := r.in(t)
		spec := specOf("t")
		r.export(spec)
		replica.Stop()
		run := r.start(spec, nil)
		if <-run.done; !sql.Passing(run.err) {
			t.Errorf("with the server down, got %v", run.err)
		}
		replica.Start(t)
		replica.Promote(t)
		spec.WALPosition = "FF/0" // of the old primary, which this one will never reach
		r.export(spec)
	})
}
