package export

import (
	"errors"
	"fmt"
	"testing"

	"pgexport/jobs/source"
	"pgexport/sql/pgtest"
)

// ledger makes the view app.v, which uses one of everything that DDL can change.
func ledger(rows int) string {
	return fmt.Sprintf(`
		CREATE SCHEMA app; CREATE SCHEMA next;
		CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (a int);
		CREATE FUNCTION inner_rate() RETURNS int STABLE COST 1 LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
		CREATE FUNCTION rate() RETURNS int STABLE COST 1 LANGUAGE plpgsql AS 'BEGIN RETURN Inner_Rate(); END';
		CREATE TABLE t (id int, kind int, mood mood DEFAULT 'ok', pair pair DEFAULT ROW(1)) PARTITION BY LIST (kind);
		CREATE TABLE t0 PARTITION OF t FOR VALUES IN (0);
		CREATE TABLE t1 (LIKE t INCLUDING DEFAULTS); CREATE TABLE t2 (LIKE t);
		INSERT INTO t SELECT 2 * n, 0 FROM generate_series(1, %[1]d) AS n;
		INSERT INTO t1 SELECT 200 * n + 1, 1 FROM generate_series(1, %[1]d / 100) AS n;
		CREATE INDEX ON t (id); ANALYZE t, t1;
		CREATE VIEW app.v AS SELECT id, mood, pair, CASE WHEN id %% 50 = 0 THEN rate() END AS rate, repeat('x', 10000000 / %[1]d) FROM t;
		CREATE VIEW next.v AS SELECT id, mood, pair, 7 AS rate, repeat FROM app.v`, rows)
}

func ledgerSpec() testSpec {
	spec := specOf("app.v", "id integer")
	spec.Plan.OverPartitions = true
	return spec
}

// unlockedDDL changes the view's result, and waits for no reader.
var unlockedDDL = []string{
	"CREATE OR REPLACE FUNCTION inner_rate() RETURNS int STABLE COST 1 LANGUAGE plpgsql AS 'BEGIN RETURN 2; END'",
	"CREATE OR REPLACE FUNCTION rate() RETURNS int STABLE COST 1 LANGUAGE plpgsql AS 'BEGIN RETURN 3; END'",
	"ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'",
	"ALTER TYPE pair ADD ATTRIBUTE b int",
	"ALTER TABLE t ATTACH PARTITION t1 FOR VALUES IN (1)",
	"ALTER SCHEMA app RENAME TO old; ALTER SCHEMA next RENAME TO app",
}

const harmlessDDL = `
	CREATE OR REPLACE FUNCTION inner_rate() RETURNS int STABLE COST 1 LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
	CREATE FUNCTION unrelated() RETURNS int RETURN 1; ALTER TYPE mood ADD VALUE 'new';
	GRANT SELECT ON t, t0, app.v TO PUBLIC; GRANT USAGE ON SCHEMA app TO PUBLIC; GRANT EXECUTE ON FUNCTION rate TO PUBLIC;
	ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2);
	CREATE TABLE t3 (LIKE t); ALTER TABLE t ATTACH PARTITION t3 FOR VALUES IN (3); ANALYZE t`

// during returns an export in the middle of which ddl has run.
func (r *rig) during(spec testSpec, ddl string) *running {
	r.Helper()
	run, resume := r.startPaused(claimed(spec))
	if spec.Parallel > 1 {
		run.awaitReaders(2)
	}
	r.db.Exec(r, ddl)
	resume()
	return run
}

func (r *rig) wantRestarts(spec testSpec, statements ...string) {
	r.Helper()
	for _, ddl := range statements {
		run := r.during(spec, ddl)
		if <-run.done; !errors.Is(run.err, source.ErrRewritten) {
			r.Errorf("after %s, got %d rows and the error %v", ddl, run.result.Rows, run.err)
		}
	}
}

func TestDDLBetweenSlices(t *testing.T) {
	t.Parallel()
	r, spec := newRig(t, ledger(sliceRows)), inParallel(ledgerSpec())
	want := r.copyOf(spec.Plan.Select())
	r.wantSame(r.during(spec, harmlessDDL).file(), want)
	r.wantRestarts(spec, unlockedDDL...)
}

// PostgreSQL itself would call the new function from the middle of the query on.
func TestAFunctionIsReplacedDuringOneLargeScan(t *testing.T) {
	t.Parallel()
	r := newRig(t, ledger(sliceRows))
	r.wantRestarts(ledgerSpec(), unlockedDDL[0])
}

func TestDDLBetweenPages(t *testing.T) {
	t.Parallel()
	r, spec := newRig(t, ledger(3000)), byKeyset(ledgerSpec())
	want := r.copyOf(spec.Plan.Select())
	r.wantSame(r.during(spec, harmlessDDL+"; ALTER TABLE t ADD COLUMN extra text; ALTER TABLE t DROP extra").file(), want)
	r.wantRestarts(spec, unlockedDDL...)
	r.wantRestarts(spec,
		"ALTER TABLE t DETACH PARTITION t1",
		"CREATE OR REPLACE VIEW app.v AS SELECT id, mood, pair, 8 AS rate, repeat FROM old.v",
		"ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (true)",
		"ALTER POLICY p ON t USING (id > 10)",
		"TRUNCATE t0")
}

func TestKeyChangesBetweenPages(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE TABLE t (id text COLLATE "C" PRIMARY KEY, a int DEFAULT 1, b int DEFAULT 2);
		INSERT INTO t SELECT n FROM generate_series(1, 3000) AS n`)
	spec := byKeyset(specOf("t", "id text"))
	spec.Plan.SelectList = "s.a, repeat('x', 3000)"
	r.wantRestarts(spec,
		`ALTER TABLE t ALTER id TYPE text COLLATE "POSIX"`,
		"ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a",
		"ALTER TABLE t ALTER id TYPE text USING reverse(id)",
		"ALTER TABLE t ALTER id TYPE integer USING length(id) * 10000 + id::integer")
}

// With no lock ahead, the snapshot is older than the migration that the export then waits for.
func TestNoticesMigrationsUnderAViewOverPartitions(t *testing.T) {
	t.Parallel()
	r := newRig(t, ledger(200))
	for _, ddl := range []string{
		"ALTER TABLE t ATTACH PARTITION t1 FOR VALUES IN (1); LOCK t",
		"ALTER TABLE t DETACH PARTITION t1; INSERT INTO t SELECT id, 0 FROM t1",
		"CREATE OR REPLACE VIEW app.v AS SELECT id, mood, pair, kind AS rate, '' AS repeat FROM t",
		"TRUNCATE t0; INSERT INTO t VALUES (1, 0)",
		"DROP TABLE t0",
	} {
		commit := r.hold(ddl)
		run := r.start(claimed(ledgerSpec()), nil)
		run.await("wait_event_type = 'Lock'")
		commit()
		if <-run.done; !errors.Is(run.err, source.ErrRewritten) {
			t.Errorf("after %s, got %d rows and the error %v", ddl, run.result.Rows, run.err)
		}
	}

	r.db.Exec(t, "BEGIN; ALTER TABLE t RENAME mood TO temper; ROLLBACK")
	r.export(ledgerSpec())
}

func TestLocksOnlyThePartitionsThatItReads(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE TABLE t (tenant int, id int) PARTITION BY LIST (tenant);
		DO $$ BEGIN FOR n IN 1 .. 20 LOOP EXECUTE format('CREATE TABLE t%s PARTITION OF t FOR VALUES IN (%1$s)', n); END LOOP; END $$;
		INSERT INTO t SELECT 7, generate_series(1, 100); CREATE VIEW v AS TABLE t`)
	r.hold("LOCK t1, t20") // which it would wait for
	for _, spec := range []testSpec{specOf("t", "id integer"), specOf("v", "id integer"), byKeyset(specOf("v", "id integer"))} {
		spec.Plan.SelectList, spec.Plan.Predicate = "s.id, repeat('x', 300000)", "s.tenant = 7"
		spec.Plan.OverPartitions = spec.Plan.Relation == "v"
		run, _ := r.startPaused(spec)
		locked := pgtest.Value[int](t, r.db, `SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
			WHERE application_name = $1 AND relation >= 16384`, spec.Tag)
		if locked > 3 {
			t.Errorf("reading %s locks %d relations", spec.Plan.Relation, locked)
		}
		run.cancel(errInterrupted)
		run.wantFailure(errInterrupted)
	}
}
