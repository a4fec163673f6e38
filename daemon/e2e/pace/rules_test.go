package pace

import (
	"fmt"
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/jobs/source/pace"
	"pgexport/sql/pgtest"
)

func TestASlowedJobGivesUpItsSecondConnectionAndTakesItBack(t *testing.T) {
	t.Parallel()
	for _, report := range []string{"long", "paged"} {
		t.Run(report, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, pgtest.New(t))
			p := s.Serve("--parallel=2")
			id := s.Insert(`{"report": "` + report + `", "options": {"profile": "data"}}`)
			s.waitUntil(id, "pace = 1 AND cardinality(backend_pids) = 2")

			s.slowDown()
			s.waitUntilPaused(id)
			s.waitUntil(id, "cardinality(backend_pids) = 1")
			p.WaitForMetric("pgexport_pace", pace.Slowest)

			s.speedUp()
			s.waitUntil(id, "pace = 1 AND cardinality(backend_pids) = 2")
			s.wantEveryRow(s.finish(id))
			s.ExpectStory(id, "done")

			took := pgtest.Value[float64](t, s.App, "SELECT extract(epoch FROM finished_at - started_at) FROM pgexport.export_jobs")
			if got := s.times(id); min(got.FirstRow, got.Reading, got.Paced, got.Writing) <= 0 || got.FirstRow+got.Reading+got.Paced+got.Writing > took {
				t.Errorf("in %.3f seconds, it spent %+v", took, got)
			}
		})
	}
}

func TestAJobThatStartsOnABusySourceGetsItsConnectionsLater(t *testing.T) {
	t.Parallel()
	s := newSite(t, pgtest.New(t))
	s.slowDown()
	s.Serve()
	id := s.Insert(longJob)
	s.waitUntilPaused(id)
	s.speedUp()
	s.waitUntil(id, "cardinality(backend_pids) >= 2")
	s.wantEveryRow(s.finish(id))
}

func TestAJobInAnyOrderThatStartsOnABusySourceIsOneScan(t *testing.T) {
	t.Parallel()
	s := newSite(t, pgtest.New(t))
	s.slowDown()
	s.Serve()
	s.waitUntilPaused(s.Insert(longJob)) // so the daemon has looked

	id := s.Insert(`{"report": "long", "options": {"profile": "data", "order": "any"}}`)
	s.waitUntilPaused(id)
	copying := pgtest.Value[string](t, s.Exporter, "SELECT string_agg(query, ';') FROM pg_stat_activity WHERE application_name LIKE '%' || $1 || '%'", id)
	if !strings.HasPrefix(copying, "COPY") || strings.Contains(copying, "<=") {
		t.Errorf("it runs %s", copying)
	}
	s.wantEveryRow(s.finish(id))
}

func TestPartsArePaced(t *testing.T) {
	t.Parallel()
	s := newSite(t, pgtest.New(t))
	s.slowDown()
	s.Serve()
	id := s.Insert(`{"parts": [{"report": "long", "name": "a", "filters": {"id": 1}}, {"report": "long", "name": "b"}]}`)
	s.waitUntilPaused(id)
	s.finish(id)
	if j := s.Job(id); j.RowsDone != rows+1 {
		t.Errorf("the job is %+v", j)
	}
}

func TestAFeedIsReadAtThePaceAndThenMarked(t *testing.T) {
	t.Parallel()
	s := newSite(t, pgtest.New(t))
	s.DBA.Exec(t, `
		GRANT DELETE ON numbers TO `+s.Exporter.User+`;
		UPDATE pgexport.export_reports SET mark_sql = 'DELETE FROM numbers n USING pgexport_batch b WHERE n.id = b.id' WHERE name = 'long'`)
	s.slowDown()
	s.Serve()
	id := s.Insert(longJob)
	s.waitUntilPaused(id)
	s.finish(id)
	if left := pgtest.Value[int](t, s.DBA, "SELECT count(*) FROM numbers"); left != 0 || s.times(id).Paced == 0 {
		t.Errorf("it left %d rows, and spent %+v", left, s.times(id))
	}
}

func TestAPauseIsNoStall(t *testing.T) {
	t.Parallel()
	s := newSite(t, pgtest.New(t))
	// A row of a megabyte is paid for with a pause of many seconds.
	s.DBA.Exec(t, "CREATE OR REPLACE VIEW long AS SELECT id, CASE id WHEN 2000 THEN repeat('x', 1 << 20) ELSE dawdle(id) END AS dawdle FROM numbers")
	s.slowDown()
	s.Serve(rig.ShortLease, "--parallel=1")
	id := s.Insert(`{"report": "long", "max_attempts": 10}`)
	s.waitUntil(id, "rows_done = 2000")
	s.WaitForHeartbeats(id, 7) // longer than the lease, after which a silent connection has stalled
	s.finish(id)
	s.ExpectStory(id, "(worker_lost )*done")
}

func TestASmallJobIsNotPaced(t *testing.T) {
	t.Parallel()
	s := newSite(t, pgtest.New(t))
	s.Set("small_rows = 1000")
	s.slowDown()
	s.Serve()
	s.waitUntilPaused(s.Insert(longJob))

	id := s.WaitFor(s.Insert(`{"report": "long", "filters": {"id": {"lte": 500}}}`), "done").ID
	if got := s.times(id); got.Paced != 0 || got.Reading == 0 {
		t.Errorf("it spent %+v", got)
	}
}

func TestAJobAtRiskRunsFreeAndOneThatTimesOutRunsAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, pgtest.New(t))
	s.AddReport("long", `{"name": "tight", "key_columns": ["id"]}`)
	allow := func(d string) {
		s.DBA.Exec(t, "UPDATE pgexport.export_reports SET max_duration = $1::text::interval WHERE name = 'tight'", d)
	}
	s.slowDown()
	s.Serve()
	s.waitUntilPaused(s.Insert(longJob))

	allow("100 seconds")
	s.waitUntil(s.Insert(`{"report": "tight"}`), "pace = 1 AND rows_done > 0 AND clock_timestamp() < started_at + '40 seconds'")

	allow("3 seconds")
	id := s.Insert(`{"report": "tight", "max_attempts": 1}`)
	if j := s.WaitFor(id, "failed"); j.Attempts != 1 || s.times(id).Paced != 0 {
		t.Errorf("the job is %+v, and spent %+v", j, s.times(id))
	}
	s.ExpectStory(id, "paced timeout failed")
}

func TestAPacedJobThatMeetsARecoveryConflictRunsAgainUnpaced(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t, "max_standby_streaming_delay=0", "autovacuum=off")
	s := newSite(t, primary.New(t))
	replica := primary.Replica(t)
	s.gate = rig.ShutGate(t, s.DBA.On(replica))
	s.Set("slow_when = 'SELECT pg_is_in_recovery()'")
	s.Serve("--source-url", s.Exporter.On(replica).URL)

	id := s.Insert(`{"report": "long", "options": {"profile": "data"}, "max_attempts": 1}`)
	s.waitUntilPaused(id)
	s.DBA.Exec(t, "SET LOCAL synchronous_commit = on; ALTER TABLE numbers ADD extra text")
	s.WaitForStory(id, "paced")
	s.gate.Open()

	j := s.WaitFor(id, "done")
	s.wantEveryRow(s.File(j))
	if j.Attempts != 1 || s.times(id).Paced != 0 {
		t.Errorf("the job is %+v, and spent %+v", j, s.times(id))
	}
}

func TestABrokenSlowWhenSlowsAndChangesNothing(t *testing.T) {
	t.Parallel()
	for query, warning := range map[string]string{
		"SELECT 1":                           "of type boolean",
		"SELECT true; SELECT true":           "multiple commands",
		"SELECT pg_sleep(60) IS NOT NULL":    "statement timeout",
		"DELETE FROM numbers RETURNING true": "read-only",
	} {
		s := newSite(t, pgtest.New(t))
		s.DBA.Exec(t, "UPDATE pgexport.export_settings SET slow_when = $1", query)
		p := s.Serve()
		id := s.Insert(longJob)
		p.WaitForLog(warning)
		s.waitUntil(id, "pace = 1 AND rows_done > 0")
		p.Stop()
	}
}

func TestMaxQueryCostRefusesAJobBeforeItReads(t *testing.T) {
	t.Parallel()
	s := newSite(t, pgtest.New(t)) // with the gate shut, a job that read it all would take a minute
	s.Set("max_query_cost = 100")
	s.Serve()

	for _, request := range []string{longJob, `{"report": "paged"}`, `{"parts": [{"report": "long"}]}`} {
		if j := s.WaitFor(s.Insert(request), "failed"); j.ErrorCode != "too_costly" || j.Attempts != 1 || !strings.Contains(j.Error, "the limit is 100") {
			t.Errorf("%s left %+v", request, j)
		}
	}
	s.WaitFor(pgtest.Value[string](t, s.DBA, "INSERT INTO pgexport.export_jobs (query) VALUES ('TABLE long') RETURNING id"), "failed")
	s.Export(`{"report": "long", "filters": {"id": 1}}`)

	s.gate.Open()
	s.DBA.Exec(t, fmt.Sprintf("UPDATE pgexport.export_reports SET max_query_cost = %d WHERE name = 'long'", 100*rows))
	s.wantEveryRow(s.Export(longJob))
}
