package pace

import (
	"slices"
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/jobs/export"
	"pgexport/jobs/source"
	"pgexport/sql/pgtest"
)

func (s *site) explain(code int, args ...string) string {
	s.T.Helper()
	got := rig.Run(s.T, s.Environment(), append([]string{"explain"}, args...)...)
	if got.Code != code {
		s.T.Fatalf("explain gave %+v", got)
	}
	return got.Stdout + got.Stderr
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestExplainShowsHowEachKindOfJobIsRead(t *testing.T) {
	t.Parallel()
	s := newSite(t, pgtest.New(t))
	s.DBA.Exec(t, `
		GRANT DELETE ON numbers TO `+s.Exporter.User+`;
		INSERT INTO pgexport.export_reports (name, source, key_columns, mark_sql, changed_column) VALUES
			('marking', 'long', '{id}', 'DELETE FROM numbers n USING pgexport_batch b WHERE n.id = b.id', NULL),
			('changes', 'numbers', '{id}', NULL, 'xmin')`)
	p := s.Serve()
	s.Export(`{"report": "changes"}`)
	p.Stop()

	for request, want := range map[string][]string{
		longJob:                 {"SELECT s.id, s.dawdle FROM public.long", "slices of the key", "an index gives the rows in order", "numbers_pkey", s.Exporter.User},
		`{"report": "paged"}`:   {"keyset pages", "numbers_pkey"},
		`{"report": "marking"}`: {"one scan", "a feed that marks", "DELETE FROM numbers"},
		`{"report": "changes"}`: {"xmin", "Filter:"},
		`{"parts": [{"report": "long", "name": "Few", "filters": {"id": 7}}, {"report": "long", "name": "All"}]}`: {
			"Few", "there are few rows", "Index Cond: (id = 7)", "All", "slices of the key",
		},
	} {
		wantAll(t, s.explain(0, s.Insert(request)[:8]), want...)
	}

	id := s.Insert(longJob)
	s.Set("max_query_cost = 100")
	wantAll(t, s.explain(0, id, "--parallel=1"), "there is no second connection", "max_query_cost is 100.00, so the job fails")
	if left := pgtest.Value[int](t, s.DBA, "SELECT count(*) FROM numbers"); left != rows || s.Events(id) != "queued" {
		t.Errorf("%d rows are left, and the job's events are %s", left, s.Events(id))
	}

	wantAll(t, s.explain(3, id, "--database-url", s.App.URL), "needs the daemon level")
	wantAll(t, s.explain(2, "00000000"), "there is no job")
}

func TestExplainPlansUnderTheJobsRoleAndSettings(t *testing.T) {
	t.Parallel()
	s := newSite(t, pgtest.New(t))
	clerk := s.DBA.Role(t, "clerk").User
	s.DBA.Super(t).Exec(t, "GRANT "+clerk+" TO "+s.Exporter.User)
	s.DBA.Exec(t, `
		ALTER TABLE numbers ENABLE ROW LEVEL SECURITY;
		CREATE POLICY own ON numbers TO `+clerk+` USING (id <= current_setting('app.tenant')::integer);
		GRANT SELECT ON numbers TO `+clerk+`;
		INSERT INTO pgexport.export_reports (name, source, key_columns, tenant_setting, run_as)
		VALUES ('own', 'numbers', '{id}', 'app.tenant', '`+clerk+`')`)

	id := s.Insert(`{"report": "own", "tenant_id": "500"}`)
	e := rig.DecodeOutput[[]export.Explanation](t, s.explain(0, id, "--json"))[0]
	if e.Role != clerk || e.Rows < 250 || e.Rows > 1000 || !strings.Contains(e.Plan, "app.tenant") ||
		!slices.Contains(e.Settings, source.Setting{Name: "app.tenant", Value: "500"}) {
		t.Errorf("got %+v", e)
	}
}
