package command

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func TestCheckFindsWhatKeepsADaemonFromStarting(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(10)
	notADirectory := filepath.Join(t.TempDir(), "file")
	rig.Must(t, os.WriteFile(notADirectory, nil, 0o600))
	nowhere := strings.Replace(s.Exporter.URL, "/"+s.Exporter.Name, "/missing", 1)

	s.Check(1, []string{"fail flags", "fail storage", "fail database"},
		"--workers", "0", "--storage", notADirectory, "--database-url", nowhere)
	s.Check(1, []string{"fail schema"}, "--database-url", pgtest.Empty(t).URL)
	s.Check(1, []string{"fail grants"}, "--database-url", s.App.URL)
	s.Check(1, []string{"fail LISTEN", "fail source", "warn daemons", "warn public_url"}, "--direct-url", nowhere, "--source-url", nowhere)

	stranger := s.DBA.Role(t, "stranger")
	fix := s.Check(1, []string{"fail grants"}, "--database-url", stranger.URL)["grants"].Fix
	_, statement, _ := strings.Cut(fix, "run: ")
	s.DBA.Exec(t, statement)
	s.Check(0, []string{"warn daemons"}, "--database-url", stranger.URL, "--source-url", s.Exporter.URL, "--http", "")
}

func TestCheckReadsEveryReport(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(10)
	reader := s.DBA.Role(t, "reader")
	s.DBA.Exec(t, `
		CREATE TABLE secret (id int, source text); REVOKE ALL ON secret FROM `+s.Exporter.User+`;
		CREATE TABLE shrunk (id int, gone int);
		CREATE MATERIALIZED VIEW unfilled AS SELECT 1 AS id WITH NO DATA;
		CREATE TABLE guarded AS SELECT gen_random_uuid() AS tenant;
		ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
		CREATE POLICY own ON guarded USING (tenant = current_setting('app.tenant')::uuid);
		CREATE FUNCTION since(day date) RETURNS SETOF bigint LANGUAGE sql AS 'SELECT id FROM orders WHERE created_at > day';
		CREATE FUNCTION fussy(n int) RETURNS TABLE (id int) LANGUAGE plpgsql AS 'BEGIN RAISE ''give n''; END';
		INSERT INTO pgexport.export_reports (name, source)
		SELECT name, name FROM unnest('{secret, shrunk, unfilled, since, fussy}'::text[]) AS name;
		INSERT INTO pgexport.export_reports (name, source, tenant_setting) VALUES ('guarded', 'guarded', 'app.tenant');
		INSERT INTO pgexport.export_reports (name, source, run_as) VALUES ('other', 'orders', '`+reader.User+`');
		UPDATE pgexport.export_reports SET changed_column = 'xmin', max_query_cost = 1e9 WHERE name = 'secret'; -- newer than the first release
		ALTER TABLE shrunk DROP gone`)

	findings := s.Check(1, []string{
		"fail report shrunk", "warn report fussy", "fail report other", "fail report secret", "fail report unfilled", "warn daemons",
	}, "--http", "")

	for _, grant := range regexp.MustCompile("GRANT .*;").FindAllString(findings["report other"].Fix+"\n"+findings["report secret"].Fix, -1) {
		s.DBA.Super(t).Exec(t, grant)
	}
	s.DBA.Exec(t, "REFRESH MATERIALIZED VIEW unfilled; DELETE FROM pgexport.export_reports WHERE name IN ('shrunk', 'fussy')")
	s.Check(0, []string{"warn daemons"}, "--http", "")
	wantJobs(s, "")
}

func TestCheckLooksAtTheDaemonsThatAreUp(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(10)
	daemon := s.Serve()

	s.Set("public_url = 'http://" + daemon.HTTP + "/'")
	s.Check(0, nil)
	s.Check(0, []string{"warn daemons"}, "--storage", t.TempDir())

	s.Serve("--storage", t.TempDir())
	s.Set("paused = true, public_url = 'http://" + daemon.AdminHTTP + "'")
	s.Check(1, []string{"warn queue", "fail daemons", "fail public_url"})
}

func TestCheckLooksAtAReplica(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t)
	s := rig.NewSiteOn(t, primary.New(t))
	s.LoadOrders(10)
	replica := primary.Replica(t)
	flags := []string{"--source-url", s.Exporter.On(replica).URL, "--http", ""}
	if fix := s.Check(0, []string{"warn replica", "warn daemons"}, flags...)["replica"].Fix; !strings.Contains(fix, "hot_standby_feedback") {
		t.Errorf("the fix is %q", fix)
	}

	admin := s.DBA.Super(t).On(replica)
	admin.Exec(t, "ALTER SYSTEM SET hot_standby_feedback = on")
	admin.Exec(t, "SELECT pg_reload_conf()")
	pgtest.Eventually(t, "the replica has reloaded", func() bool { return pgtest.Value[string](t, admin, "SHOW hot_standby_feedback") == "on" })
	s.Check(0, []string{"warn daemons"}, flags...)
}
