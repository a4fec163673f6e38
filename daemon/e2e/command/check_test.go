package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

type checkFinding struct{ Check, Result, Detail, Fix string }

// check runs the command with the daemon's environment, and wants it to exit
// with code and find just those troubles, each as "result check".
func (s *site) check(code int, troubles []string, flags ...string) map[string]checkFinding {
	s.t.Helper()
	sh := &shell{t: s.t, dir: s.t.TempDir(), env: s.environment()}
	output := sh.start(append([]string{"check", "--json"}, flags...)...).want(code)

	var got []string
	findings := map[string]checkFinding{}
	for _, f := range decodeOutput[[]checkFinding](s.t, output) {
		if findings[f.Check] = f; f.Result != "ok" {
			got = append(got, f.Result+" "+f.Check)
			if f.Fix == "" {
				s.t.Errorf("%+v names no fix", f)
			}
		}
	}
	if !slices.Equal(got, troubles) {
		s.t.Fatalf("check found %q, not %q:\n%s", got, troubles, output)
	}
	return findings
}

func TestCheckFindsWhatKeepsADaemonFromStarting(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(10)
	notADirectory := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(notADirectory, nil, 0o600))
	nowhere := strings.Replace(s.exporter.URL, "/"+s.exporter.Name, "/missing", 1)

	s.check(1, []string{"fail flags", "fail storage", "fail database"},
		"--workers", "0", "--storage", notADirectory, "--database-url", nowhere)
	s.check(1, []string{"fail schema"}, "--database-url", pgtest.Empty(t).URL)
	s.check(1, []string{"fail grants"}, "--database-url", s.app.URL)
	s.check(1, []string{"fail LISTEN", "fail source", "warn daemons", "warn public_url"}, "--direct-url", nowhere, "--source-url", nowhere)

	stranger := s.dba.Role(t, "stranger")
	fix := s.check(1, []string{"fail grants"}, "--database-url", stranger.URL)["grants"].Fix
	_, statement, _ := strings.Cut(fix, "run: ")
	s.dba.Exec(t, statement)
	s.check(0, []string{"warn daemons"}, "--database-url", stranger.URL, "--source-url", s.exporter.URL, "--http", "")
}

func TestCheckReadsEveryReport(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(10)
	reader := s.dba.Role(t, "reader")
	s.dba.Exec(t, `
		CREATE TABLE secret (id int, source text); REVOKE ALL ON secret FROM `+s.exporter.User+`;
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
		ALTER TABLE shrunk DROP gone`)

	findings := s.check(1, []string{
		"fail report shrunk", "warn report fussy", "fail report other", "fail report secret", "fail report unfilled", "warn daemons",
	}, "--http", "")

	for _, grant := range regexp.MustCompile("GRANT .*;").FindAllString(findings["report other"].Fix+"\n"+findings["report secret"].Fix, -1) {
		s.dba.Super(t).Exec(t, grant)
	}
	s.dba.Exec(t, "REFRESH MATERIALIZED VIEW unfilled; DELETE FROM pgexport.export_reports WHERE name IN ('shrunk', 'fussy')")
	s.check(0, []string{"warn daemons"}, "--http", "")
	s.wantJobs("")
}

func TestCheckLooksAtTheDaemonsThatAreUp(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(10)
	daemon := s.serve()

	s.set("public_url = 'http://" + daemon.HTTP + "/'")
	s.check(0, nil)
	s.check(0, []string{"warn daemons"}, "--storage", t.TempDir())

	s.serve("--storage", t.TempDir())
	s.set("paused = true, public_url = 'http://" + daemon.AdminHTTP + "'")
	s.check(1, []string{"warn queue", "fail daemons", "fail public_url"})
}

func TestCheckLooksAtAReplica(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t)
	s := newSiteOn(t, primary.New(t))
	s.loadOrders(10)
	replica := primary.Replica(t)
	flags := []string{"--source-url", s.exporter.On(replica).URL, "--http", ""}
	if fix := s.check(0, []string{"warn replica", "warn daemons"}, flags...)["replica"].Fix; !strings.Contains(fix, "hot_standby_feedback") {
		t.Errorf("the fix is %q", fix)
	}

	admin := s.dba.Super(t).On(replica)
	admin.Exec(t, "ALTER SYSTEM SET hot_standby_feedback = on")
	admin.Exec(t, "SELECT pg_reload_conf()")
	pgtest.Eventually(t, "the replica has reloaded", func() bool { return pgtest.Value[string](t, admin, "SHOW hot_standby_feedback") == "on" })
	s.check(0, []string{"warn daemons"}, flags...)
}
