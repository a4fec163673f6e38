package export

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgexport/jobs/read"
	"pgexport/sql"
	"pgexport/sql/pgtest"
)

// sliceRows is enough for slices, and with wide rows for more of them than the window holds.
const sliceRows = read.MinParallelRows + 1000

// accounts makes the view v, whose rows are wide and yet quick to make, over the table t.
var accounts = fmt.Sprintf(`CREATE TABLE t AS SELECT n::bigint AS id, 100 AS amount FROM generate_series(1, %d) AS n;
	ALTER TABLE t ADD PRIMARY KEY (id); ANALYZE t;
	CREATE VIEW v AS SELECT id, amount, repeat('x', 200) AS padding FROM t;`, sliceRows)

func inParallel(spec testSpec) testSpec {
	spec.Parallel = 2
	return spec
}

// exportOnTwo exports spec, and holds its first write until a second connection reads too.
func (r *rig) exportOnTwo(spec testSpec) []byte {
	r.Helper()
	run, resume := r.startPaused(claimed(inParallel(spec)))
	run.awaitReaders(2)
	resume()
	return run.file()
}

func (run *running) awaitReaders(n int) {
	run.Helper()
	pgtest.Eventually(run, fmt.Sprint(n, " readers"), func() bool { return len(run.progress.Read().BackendPIDs) == n })
}

// holdSecondConnection leaves the rig one open connection, and holds up any other until Reconnect.
func (r *rig) holdSecondConnection() *pgtest.Proxy {
	r.Helper()
	p := pgtest.NewProxy(r.T, r.db)
	r.readFrom(p.DB, 4)
	r.export(specOf("t"))
	p.HoldNew()
	return p
}

func (r *rig) awaitSecondGivingUp() {
	r.Helper()
	pgtest.Eventually(r, "the second connection to give up", func() bool {
		stat := r.source.Stat()
		return stat.NewConnsCount() == 2 && stat.TotalConns() == 1
	})
}

func TestSlicesOfAnyKey(t *testing.T) {
	t.Parallel()
	series := fmt.Sprintf(", n FROM generate_series(1, %d) AS n", sliceRows)
	for name, c := range map[string]struct {
		setUp string
		key   []string
	}{
		"sparse and skewed": {"CREATE TABLE t AS SELECT CASE WHEN n % 50 = 0 THEN n * 1e14 ELSE -n END::bigint AS a" + series +
			"; CREATE INDEX ON t (a)", []string{"a bigint"}},
		"up to the largest integer, and a null": {"CREATE TABLE t AS SELECT nullif(2147483647 - 51000 + n, 2147483640) AS a" + series +
			"; CREATE INDEX ON t (a)", []string{"a integer"}},
		"sparse, then dense, then a gap": {"CREATE TABLE t AS SELECT CASE WHEN n < 2000 THEN (n - 2000) * 1e15 WHEN n < 40000 THEN n ELSE 9e18 + n END::bigint AS a" +
			series + "; CREATE INDEX ON t (a)", []string{"a bigint"}},
		"uuid": {"CREATE TABLE t AS SELECT md5(n::text)::uuid AS a" + series + "; CREATE INDEX ON t (a)", []string{"a uuid"}},
		"text": {`CREATE TABLE t AS SELECT E'it''s \\ ü' || n AS a` + series + "; CREATE INDEX ON t (a)", []string{"a text"}},
		"composite, with nulls": {"CREATE TABLE t AS SELECT nullif(n / 20000, 1) AS a, CASE WHEN n % 99 > 0 THEN n END AS b" + series +
			" WHERE n % 99 > 0 OR n < 100 UNION ALL SELECT 2, NULL, 0 UNION ALL SELECT 3, generate_series(1, 1000), 0; CREATE INDEX ON t (a, b)",
			[]string{"a integer", "b integer"}},
		"partitioned": {`CREATE TABLE t (a int PRIMARY KEY, n int) PARTITION BY HASH (a);
			CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
			CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
			INSERT INTO t SELECT n` + series, []string{"a integer"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.setUp+"; ANALYZE t; CREATE VIEW v AS SELECT *, repeat('x', 200) AS padding FROM t")
			spec := specOf("v", c.key...)
			r.wantSame(r.exportOnTwo(spec), r.copyOf("SELECT * FROM v AS s ORDER BY "+spec.Plan.Ordering))
		})
	}
}

func TestSlicesOnEightConnections(t *testing.T) {
	t.Parallel()
	r := newRig(t, accounts+"CREATE VIEW wide AS SELECT id, repeat('x', 600) FROM t")
	r.readFrom(r.db, 8)
	for _, spec := range []testSpec{specOf("wide", "id bigint"), byKeyset(specOf("wide", "id bigint"))} {
		spec.Parallel = 8
		run, resume := r.startPaused(claimed(spec))
		pgtest.Eventually(t, "eight connections", func() bool { return r.source.Stat().AcquiredConns() == 8 })
		resume()
		r.wantSame(run.file(), r.copyOf("SELECT * FROM wide ORDER BY id"))
		if kept := r.source.Stat().TotalConns(); kept > 2 {
			t.Errorf("%d connections keep their place on the server", kept)
		}
	}
}

func TestManyPartitionsAreLockedByTwoConnectionsOnly(t *testing.T) {
	t.Parallel()
	r := newRig(t, accounts+`CREATE TABLE p (id bigint PRIMARY KEY, padding text) PARTITION BY RANGE (id);
		DO $$ BEGIN FOR n IN 0..199 LOOP
			EXECUTE format('CREATE TABLE p%s PARTITION OF p FOR VALUES FROM (%s) TO (%s)', n, n * 300, n * 300 + 300);
		END LOOP; END $$;
		INSERT INTO p SELECT id, padding FROM v; ANALYZE p`)
	r.readFrom(r.db, 8)
	spec := specOf("p", "id bigint")
	spec.Parallel = 8
	run, resume := r.startPaused(spec)
	pgtest.Eventually(t, "a second connection", func() bool { return len(run.progress.Read().BackendPIDs) >= 2 })
	resume()
	r.wantSame(run.file(), r.copyOf("SELECT * FROM p ORDER BY id"))
	if opened := r.source.Stat().NewConnsCount(); opened != 2 {
		t.Errorf("it opened %d connections", opened)
	}
}

func TestSlicesOfADescendingKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, accounts)
	spec := specOf("v", "id bigint")
	spec.Plan.Ordering, spec.Plan.KeyOrdered, spec.Plan.KeyDescending = "s.id DESC", false, true
	r.wantSame(r.exportOnTwo(spec), r.copyOf("SELECT * FROM v ORDER BY id DESC"))
}

func inAnyOrder(spec testSpec) testSpec {
	spec.Plan.Ordering, spec.Plan.KeyOrdered, spec.Plan.AnyOrder = "", false, true
	return spec
}

func TestSlicesInAnyOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, accounts+`
		CREATE TABLE p (id bigint, amount int) PARTITION BY RANGE (id);
		CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (3000);
		CREATE TABLE p1 PARTITION OF p DEFAULT;
		INSERT INTO p SELECT * FROM t; UPDATE p SET amount = 0 WHERE id % 100 = 0; ANALYZE p`)
	sorted := func(file []byte) []byte { return bytes.Join(slices.SortedFunc(bytes.Lines(file), bytes.Compare), nil) }
	for _, spec := range []testSpec{specOf("t"), specOf("p"), specOf("v", "id bigint")} {
		spec.Plan.SelectList = "s.id, s.amount, repeat('x', 200) AS padding"
		r.wantSame(sorted(r.exportOnTwo(inAnyOrder(spec))), sorted(r.copyOf(spec.Plan.Select())))
	}
}

// Each query of the view takes a moment to start, which its plan does not show.
func TestSlicesGiveUpWhenEachIsSlowToStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, accounts+`
		CREATE FUNCTION rate() RETURNS int STABLE COST 1 LANGUAGE plpgsql AS $$ BEGIN
			IF current_setting('test.query', true) IS DISTINCT FROM current_query() THEN
				PERFORM set_config('test.query', current_query(), false), pg_sleep(0.4);
			END IF;
			RETURN 1;
		END $$;
		CREATE FUNCTION query() RETURNS text STABLE COST 1 LANGUAGE plpgsql AS $$ BEGIN RETURN md5(current_query()); END $$;
		CREATE VIEW priced AS SELECT id, CASE WHEN id % 1000 < 20 OR id < 2000 THEN rate() END, query(), padding FROM v`)
	queries, rows := map[string]int{}, 0
	for line := range bytes.Lines(bytes.SplitN(r.export(inParallel(specOf("priced", "id bigint"))), []byte("\n"), 2)[1]) {
		fields := strings.Split(string(line), ",")
		if rows++; fields[0] != strconv.Itoa(rows) {
			t.Fatalf("row %d is %s", rows, fields[0])
		}
		queries[fields[2]]++
	}
	if most := slices.Max(slices.Collect(maps.Values(queries))); rows != sliceRows || len(queries) < 2 || most < sliceRows*3/4 {
		t.Errorf("%d rows came from these queries: %v", rows, queries)
	}
}

func TestSlicesChangeNoByte(t *testing.T) {
	t.Parallel()
	r := newRig(t, accounts)
	for _, change := range []func(*testPlan){
		func(p *testPlan) { p.Options.Profile, p.Predicate = "spreadsheet", "(s.id < 50900 OR s.id % 2 = 0)" },
		func(p *testPlan) { p.Format = "jsonl" },
	} {
		spec := specOf("v", "id bigint")
		change(&spec.Plan)
		r.wantSame(r.exportOnTwo(spec), r.export(spec))
	}
}

func TestSlicesShowOneMoment(t *testing.T) {
	t.Parallel()
	r := newRig(t, accounts)

	// Each statement keeps the total: it moves an amount between rows far apart, or gives a row a new key.
	ctx, stop := context.WithCancel(t.Context())
	conn, moved := r.db.Conn(t), make(chan error)
	go func() {
		for i := 1; ctx.Err() == nil; i++ {
			_, err := conn.Exec(t.Context(), `
				WITH gone AS (DELETE FROM t WHERE id = 20000 + $1::int RETURNING amount), back AS (INSERT INTO t SELECT 100000 + $1, amount FROM gone)
				UPDATE t SET amount = amount + CASE id WHEN $1 THEN 7 ELSE -7 END WHERE id IN ($1, 50000 - $1)`, i%10000+1)
			if err != nil {
				moved <- err
				return
			}
		}
		moved <- nil
	}()
	pgtest.Eventually(t, "the first move", func() bool { return pgtest.Value[int](t, r.db, "SELECT max(id) FROM t") > 100000 })
	spec := specOf("v", "id bigint")
	file := r.exportOnTwo(spec)
	stop()
	r.must(<-moved)

	rows, total := -1, 0
	for line := range bytes.Lines(file) {
		amount, _ := strconv.Atoi(string(bytes.Split(line, []byte(","))[1]))
		rows, total = rows+1, total+amount
	}
	if rows != sliceRows || total != 100*sliceRows {
		t.Errorf("the file has %d rows with a total of %d", rows, total)
	}
}

func TestSlowStoreHoldsSlicesBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, accounts+`CREATE VIEW huge AS SELECT id, CASE WHEN id < 1000 THEN repeat('x', 200) ELSE repeat('x', 1000000) END AS v FROM t`)
	run, _ := r.startPaused(inParallel(specOf("huge", "id bigint")))
	run.await("wait_event = 'ClientWrite'") // with 50 GB still to send
	run.cancel(context.Canceled)
	run.wantFailure(context.Canceled)
}

func TestSlicesOnlyWhereTheyPay(t *testing.T) {
	t.Parallel()
	r := newRig(t, accounts+`
		CREATE VIEW grouped AS SELECT id / 2 * 2 + id % 2 AS id, sum(amount) FROM t GROUP BY 1;
		CREATE VIEW running AS SELECT id, sum(amount) OVER (ORDER BY id) FROM t;
		CREATE VIEW few AS SELECT * FROM t WHERE id < 20000`)
	sorted := specOf("v", "id bigint")
	sorted.Plan.Ordering, sorted.Plan.KeyOrdered = "s.id % 3 DESC, s.id", false

	for _, spec := range []testSpec{specOf("grouped", "id bigint"), specOf("running", "id bigint"), specOf("few", "id bigint"), sorted} {
		r.readFrom(r.db, 4)
		r.wantSame(r.export(inParallel(spec)), r.copyOf(spec.Plan.Select()))
		if opened := r.source.Stat().NewConnsCount(); opened != 1 {
			t.Errorf("%s was read on %d connections", spec.Plan.Select(), opened)
		}
	}
}

func TestOneConnectionTakesOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, accounts+"GRANT SELECT ON v TO PUBLIC")
	spec, want := inParallel(specOf("v", "id bigint")), r.copyOf("SELECT * FROM v ORDER BY id")

	t.Run("the pool has no other", func(t *testing.T) {
		r := r.in(t)
		r.readFrom(r.db, 1)
		r.wantSame(r.export(spec), want)
	})
	t.Run("the server allows no other", func(t *testing.T) {
		r := r.in(t)
		login := r.db.Role(t, "limited")
		r.db.Super(t).Exec(t, "ALTER ROLE "+login.User+" CONNECTION LIMIT 1")
		r.readFrom(login, 4)
		r.wantSame(r.export(spec), want)
	})
	t.Run("a migration waits for the first", func(t *testing.T) {
		r := r.in(t)
		p := r.holdSecondConnection()
		run, resume := r.startPaused(claimed(spec))
		altered := r.queueForLock("ALTER TABLE t ADD COLUMN extra text")
		p.Reconnect()
		r.awaitSecondGivingUp()
		resume()
		r.wantSame(run.file(), want)
		r.must(<-altered)
	})
}

func TestFailingSliceEndsThemAll(t *testing.T) {
	t.Parallel()
	r := newRig(t, accounts+"CREATE VIEW broken AS SELECT *, 1 / (50000 - id) AS quotient FROM v")
	if err := r.start(inParallel(specOf("broken", "id bigint")), nil).failure(); sql.State(err) != "22012" {
		t.Errorf("got %v", err)
	}
}
