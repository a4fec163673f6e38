package export

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"

	"pgexport/jobs/output"
	"pgexport/jobs/source"
	"pgexport/jobs/store"
	"pgexport/sql"
	"pgexport/sql/pgtest"
)

func TestFileEqualsCopy(t *testing.T) {
	t.Parallel()
	r := rigOn(t, pgtest.Empty(t))
	r.db.LoadOrders(t, 5000)
	want := r.copyOf("SELECT * FROM orders ORDER BY id")
	for _, compression := range []string{"none", "gzip"} {
		spec := specOf("orders", "id bigint")
		spec.Plan.Compression = compression
		run := r.start(spec, nil)
		r.wantSame(run.file(), want)
		if got := run.progress.Read(); run.result.Rows != 5000 || got.Rows != 5000 || *got.Estimated != 5000 ||
			got.Bytes != run.result.Bytes || got.BackendPIDs != nil || got.SnapshotAt != nil {
			t.Errorf("%s: the result is %+v, and the progress %+v", compression, run.result, got)
		}
	}
}

func TestBinaryCopyLosesOnlyItsFraming(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	for rows, want := range []string{"", `{"n":1}` + "\n", `{"n":1}` + "\n" + `{"n":2}` + "\n"} {
		spec := querySpec(fmt.Sprintf("SELECT generate_series(1, %d) AS n", rows))
		spec.Plan.Format = "jsonl"
		r.wantSame(r.export(spec), []byte(want))
	}
}

func TestLoginsSettingsChangeNoByte(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE VIEW v AS SELECT '2024-03-01 09:30+00'::timestamptz AS at, '1 day 2 hours'::interval AS span,
		0.1::float8 + 0.2::float8 AS sum, '\x41'::bytea AS bytes, 'ü\'::text AS text, pg_sleep(0.3)::text AS slow`)
	settings := []string{"DateStyle = German", "IntervalStyle = iso_8601", "extra_float_digits = -3", "bytea_output = escape",
		"TimeZone = 'Asia/Tokyo'", "client_encoding = LATIN1", "statement_timeout = 250", "idle_in_transaction_session_timeout = 1"}
	if pgtest.Value[int](t, r.db, "SELECT current_setting('server_version_num')::int") >= 170000 {
		settings = append(settings, "transaction_timeout = 250")
	}
	login := r.db.Role(t, "odd")
	r.db.Exec(t, "GRANT SELECT ON v TO "+login.User)
	for _, setting := range settings {
		r.db.Super(t).Exec(t, "ALTER ROLE "+login.User+" SET "+setting)
	}
	r.readFrom(login, 1)

	spec := specOf("v")
	spec.Plan.Options.TimeZone = "Europe/Berlin"
	spec.Plan.Labels = map[string]string{"at": "When"}
	r.wantSame(r.export(spec), []byte("When,span,sum,bytes,text,slow\n"+
		`2024-03-01 10:30:00+01,1 day 02:00:00,0.30000000000000004,\x41,ü\,""`+"\n"))
}

func TestRoleAndSettingsLastOneTransaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE VIEW v AS SELECT current_user AS who, current_setting('app.tenant', true) AS tenant,
		set_config('app.tenant', 'leaked', false) = '' AS leak; GRANT SELECT ON v TO PUBLIC`)
	r.readFrom(r.db, 1)
	role := r.db.Role(t, "reader").User

	spec := specOf("v")
	spec.Plan.RunAs = role
	spec.Plan.Settings = []source.Setting{{Name: "app.tenant", Value: `o'; \' 佐`}}
	r.wantSame(r.export(spec), []byte("who,tenant,leak\n"+role+`,o'; \' 佐,f`+"\n"))
	r.wantSame(r.export(specOf("v")), []byte("who,tenant,leak\n"+r.db.User+`,"",f`+"\n"))

	if login, err := r.source.Login(t.Context()); login != r.db.User {
		t.Errorf("Login gave %q, %v", login, err)
	}
}

func TestQueryIsOneReadOnlyStatement(t *testing.T) {
	t.Parallel()
	r := newRig(t, numbers(3))
	r.wantSame(r.export(querySpec("SELECT id, id FROM t WHERE id = 1 -- the first")), []byte("id,id\n1,1\n"))

	for query, state := range map[string]string{
		"DELETE FROM t RETURNING *":                                 "25006",
		"WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d":     "25006",
		"SELECT 1; COMMIT; DELETE FROM t":                           "42601",
		"SELECT 1) TO STDOUT; COMMIT; DELETE FROM t; COPY (TABLE t": "42601",
	} {
		if err := r.start(querySpec(query), nil).failure(); sql.State(err) != state || sql.Passing(err) {
			t.Errorf("%s: got %v, want SQLSTATE %s", query, err, state)
		}
	}
	r.start(querySpec("DELETE FROM t"), nil).wantFailure(source.ErrNoColumns)
	if left := pgtest.Value[int](t, r.db, "SELECT count(*) FROM t"); left != 3 {
		t.Errorf("%d rows are left", left)
	}
}

func TestQueryLeavesNoSessionState(t *testing.T) {
	t.Parallel()
	testQueryLeavesNoSessionState(newRig(t, ""))
}

func testQueryLeavesNoSessionState(r *rig) {
	r.export(querySpec("SELECT pg_advisory_lock(7)::text"))
	pgtest.Eventually(r, "the query's advisory lock to go", func() bool {
		return pgtest.Value[bool](r, r.db, "SELECT pg_try_advisory_xact_lock(7)")
	})
}

func TestErrorAfterGoodRowsLeavesNoFile(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	run := r.start(querySpec("SELECT n, 1 / (20000 - n) FROM generate_series(1, 30000) AS n"), nil)
	if err := run.failure(); sql.State(err) != "22012" || sql.Passing(err) || run.progress.Read().Bytes == 0 {
		t.Errorf("got %v after %+v", err, run.progress.Read())
	}
}

func TestMaxRows(t *testing.T) {
	t.Parallel()
	r := newRig(t, numbers(3000))
	for _, keyset := range []bool{false, true} {
		spec := specOf("t", "id bigint")
		spec.Plan.Keyset, spec.MaxRows = keyset, 3000
		r.export(spec)
		spec.MaxRows--
		r.start(spec, nil).wantFailure(output.ErrTooManyRows)
	}
}

func TestFailingStoreEndsTheQuery(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	full := &store.Error{Op: "write", Err: syscall.ENOSPC}
	for _, compression := range []string{"none", "gzip", "zstd", "zip"} {
		spec := querySpec("SELECT md5(generate_series(1, 1e9)::text)")
		spec.Plan.Compression = compression
		r.start(spec, func(context.Context, *running) error { return full }).wantFailure(full)
	}
}

func TestFileShowsTheMomentOfAsOf(t *testing.T) {
	t.Parallel()
	r := newRig(t, numbers(20_000))
	want := r.copyOf("SELECT * FROM t ORDER BY id")
	before := pgtest.Value[time.Time](t, r.db, "SELECT clock_timestamp()")
	run, resume := r.startPaused(specOf("t", "id bigint"))

	reading := run.progress.Read()
	if len(reading.BackendPIDs) != 1 || run.backends(fmt.Sprint("pid = ", reading.BackendPIDs[0])) != 1 || reading.SnapshotAt == nil {
		t.Errorf("in mid-export the progress is %+v", reading)
	}
	changed := pgtest.Value[time.Time](t, r.db, "SELECT clock_timestamp()")
	r.db.Exec(t, "DELETE FROM t WHERE id > 19000; UPDATE t SET v = '' WHERE id > 18000; INSERT INTO t VALUES (30000, 'new')")
	resume()

	r.wantSame(run.file(), want)
	if asOf := run.result.AsOf; !asOf.After(before) || !asOf.Before(changed) {
		t.Errorf("as_of is %v, not between %v and %v", asOf, before, changed)
	}
}

func TestWaitsBehindARewrite(t *testing.T) {
	t.Parallel()
	for relation, rewrite := range map[string]string{
		"t": "ALTER TABLE t ALTER id TYPE integer",
		"v": "TRUNCATE t; INSERT INTO t VALUES (1, 'reloaded')",
	} {
		r := newRig(t, numbers(100)+"CREATE VIEW v AS SELECT v FROM t")
		commit := r.hold(rewrite)
		run := r.start(specOf(relation), nil)
		run.await("wait_event_type = 'Lock'")
		commit()
		r.wantSame(run.file(), r.copyOf("TABLE "+relation))
	}
}

func TestNoticesTheRewriteOfWhatItCannotLock(t *testing.T) {
	t.Parallel()
	r := newRig(t, numbers(100)+`
		CREATE FUNCTION f() RETURNS TABLE (v text) LANGUAGE plpgsql STABLE AS 'BEGIN RETURN QUERY SELECT t.v FROM t; END';
		CREATE TABLE base AS SELECT v FROM t; CREATE MATERIALIZED VIEW m AS TABLE base`)
	columnGrant := specOf("t")
	columnGrant.Plan.SelectList, columnGrant.Plan.RunAs = "s.v", r.db.Role(t, "narrow").User
	r.db.Exec(t, "GRANT SELECT (v) ON t TO "+columnGrant.Plan.RunAs)

	for _, c := range []struct {
		name    string
		spec    testSpec
		rewrite string
	}{
		{"function", specOf("f()"), "ALTER TABLE t ALTER id TYPE integer"},
		{"column grant", columnGrant, "ALTER TABLE t ALTER id TYPE bigint"},
		{"query", querySpec("SELECT v FROM t"), "TRUNCATE t; INSERT INTO t SELECT row_number() OVER (), v FROM base"},
		{"swapped table", querySpec("SELECT v FROM t"), "CREATE TABLE next AS TABLE t; DROP TABLE t; ALTER TABLE next RENAME TO t"},
		{"materialized view", specOf("m"), "REFRESH MATERIALIZED VIEW m"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := r.in(t)
			commit := r.hold(c.rewrite)
			run := r.start(claimed(c.spec), nil)
			run.await("wait_event_type = 'Lock'")
			commit()
			run.wantFailure(source.ErrRewritten)
			r.wantSame(r.export(c.spec), r.copyOf("TABLE base"))
		})
	}
}

func TestNewIndexIsNoRewrite(t *testing.T) {
	t.Parallel()
	r := newRig(t, numbers(100))
	commit := r.hold("LOCK t; REINDEX TABLE t; CREATE INDEX ON t (v)")
	run := r.start(querySpec("SELECT * FROM t ORDER BY id"), nil)
	run.await("wait_event_type = 'Lock'")
	commit()
	r.wantSame(run.file(), r.copyOf("SELECT * FROM t ORDER BY id"))
}

func TestMissingPrivilegeIsNotMistakenForALockRefusal(t *testing.T) {
	t.Parallel()
	r := newRig(t, numbers(1))
	spec := specOf("t")
	spec.Plan.RunAs = r.db.Role(t, "stranger").User
	if err := r.start(spec, nil).failure(); sql.State(err) != pgerrcode.InsufficientPrivilege {
		t.Errorf("got %v", err)
	}
}

func TestEndOfContextStopsTheBackend(t *testing.T) {
	t.Parallel()
	r := newRig(t, numbers(1))
	reason := errors.New("cancelled by the user")
	stop := func(run *running, once string) {
		run.await(once)
		run.cancel(reason)
		run.wantFailure(reason)
	}

	// Behind a proxy that stays connected, the server does not see the socket close.
	proxy := pgtest.NewProxy(t, r.db)
	r.readFrom(proxy.DB, 1)
	proxy.HideExits()

	stop(r.start(querySpec("SELECT pg_sleep(3600)::text"), nil), "wait_event = 'PgSleep'")
	blocked, _ := r.startPaused(querySpec("SELECT repeat('x', 100000), generate_series(1, 1000000)"))
	stop(blocked, "wait_event = 'ClientWrite'")
	r.hold("LOCK t")
	stop(r.start(specOf("t"), nil), "wait_event_type = 'Lock'")
}

func TestMaxDurationHoldsWithoutUs(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	spec := querySpec("SELECT pg_sleep(3600)::text")
	spec.MaxDuration = time.Millisecond
	if err := r.start(spec, nil).failure(); sql.State(err) != pgerrcode.QueryCanceled {
		t.Errorf("got %v", err)
	}
}

func TestAttemptsShowWhoBlocks(t *testing.T) {
	t.Parallel()
	r := newRig(t, numbers(10_000))
	run, _ := r.startPaused(specOf("t"))
	attempt := func() source.Attempt {
		attempts, err := r.source.Attempts(t.Context())
		if err != nil || len(attempts) != 1 || attempts[0].Tag != run.spec.Tag {
			t.Fatalf("got %v, %v", attempts, err)
		}
		return attempts[0]
	}
	if blocking := attempt().Blocking; blocking != 0 {
		t.Errorf("it has blocked nobody for %v", blocking)
	}
	altered := r.queueForLock("ALTER TABLE t ADD COLUMN extra text")
	pgtest.Eventually(t, "the wait to show", func() bool { return attempt().Blocking > 20*time.Millisecond })

	r.must(r.source.Terminate(t.Context(), source.TagPrefix+"another"))
	attempt()
	r.must(r.source.Terminate(t.Context(), run.spec.Tag))
	r.must(<-altered)
}

func TestEstimate(t *testing.T) {
	t.Parallel()
	r := newRig(t, numbers(1234))
	for _, spec := range []testSpec{specOf("t"), querySpec("SELECT pg_sleep(3600) FROM t")} {
		if rows, err := spec.Plan.plan().Estimate(t.Context(), r.source); rows != 1234 || err != nil {
			t.Errorf("got %d, %v", rows, err)
		}
	}
	r.hold("LOCK t")
	if _, err := specOf("t").Plan.plan().Estimate(t.Context(), r.source); sql.State(err) != "55P03" {
		t.Errorf("behind a lock, got %v", err)
	}
}

func TestRowsLargerThanEveryBuffer(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE TABLE t (id int PRIMARY KEY, size int); INSERT INTO t VALUES (1, 5000000), (2, 1), (3, 200000), (4, 5000000);
		CREATE VIEW v AS SELECT id, repeat('x', size) AS v FROM t`)
	want := bytes.NewBufferString("id,v\n")
	for i, size := range []int{5000000, 1, 200000, 5000000} {
		fmt.Fprintf(want, "%d,%s\n", i+1, strings.Repeat("x", size))
	}
	for _, keyset := range []bool{false, true} {
		spec := specOf("v", "id integer")
		spec.Plan.Keyset = keyset
		r.wantSame(r.export(spec), want.Bytes())
	}
}
