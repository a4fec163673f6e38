package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

func (s *site) newestJob() job {
	s.t.Helper()
	return s.job(pgtest.Value[string](s.t, s.dba, "SELECT id FROM pgexport.export_jobs ORDER BY queue_order DESC LIMIT 1"))
}

// wantJobs checks every job's status, oldest first, and that no file is noted for a janitor.
func (s *site) wantJobs(statuses string) {
	s.t.Helper()
	got := pgtest.Value[string](s.t, s.dba, `
		SELECT concat(string_agg(status, ' ' ORDER BY queue_order), (SELECT string_agg(' and loose ' || key, '') FROM pgexport.loose_files))
		FROM pgexport.export_jobs`)
	if got != statuses {
		s.t.Errorf("the jobs are %q, not %q", got, statuses)
	}
}

func TestRunWithNoDaemon(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(20_000)
	s.dba.Exec(t, `CREATE TABLE "Price List" AS SELECT 'tea' AS "Item", 12345678901234567890 AS cents`)
	someoneElses := s.insert(`{"report": "all_orders"}`)
	sh := newShell(t, s.dba)

	sh.start("run", "public.orders", "--profile", "data", "-o", "orders.CSV.gz").want(0, "Saved 20,000 rows")
	s.wantCopyOf("SELECT * FROM orders", onlyMember(t, sh.read("orders.CSV.gz")))

	sh.start("run", "Price List", "-o", "prices.xlsx").want(0, "column cents: written as text in 1 row")
	if got := fmt.Sprint(firstSheet(t, sh.read("prices.xlsx"))); got != "[[Item cents] [tea 12345678901234567890]]" {
		t.Errorf("the sheet is %s", got)
	}

	piped := sh.start("run", "orders", "-q", "-o", "-", "--tenant", "42", "--profile", "data", "--no-header",
		"--filter", "total >= 500", "--filter", `{"status": ["paid", "new"]}`, "--columns", "total, id", "--order-by", "total desc")
	want := s.dba.Psql(t, "-c", `COPY (SELECT total, id FROM orders WHERE tenant_id = 42 AND total >= 500 AND status IN ('paid', 'new')
		ORDER BY total DESC, id) TO STDOUT (FORMAT csv)`)
	if got := piped.want(0); got != string(want) || got == "" || piped.stderr.String() != "" {
		t.Errorf("the pipe got %d bytes, not COPY's %d, and standard error %q", len(got), len(want), piped.stderr.String())
	}

	sh.wantFiles("orders.CSV.gz prices.xlsx")
	s.wantJobs("queued expired expired expired")

	// A job that someone else waits for is not put in a store that is about to go.
	sh.start("run", "--job", someoneElses, "-o", "theirs.csv").want(2, "--storage")
	sh.start("run", "--job", someoneElses, "-o", "theirs.csv", "--storage", s.storage).want(0)
	if !bytes.Equal(sh.read("theirs.csv"), s.file(s.job(someoneElses))) {
		t.Error("the saved file is not the stored one")
	}
}

func TestRunRefusesAndLeavesTheOldFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(20_000)
	sh := newShell(t, s.dba)
	must(t, os.WriteFile(filepath.Join(sh.dir, "old.csv"), []byte("yesterday"), 0o600))
	out := []string{"-o", "old.csv"}

	for _, c := range []struct {
		args []string
		code int
		text string
	}{
		{[]string{"ordrs"}, 2, "the reports are all_orders, orders"},
		{[]string{"a.b.c.d"}, 2, "no report, table or view"},
		{[]string{"SELECT 1, 'a'"}, 2, "--query"},
		{[]string{"orders"}, 2, "give the tenant"},
		{[]string{"all_orders", "--tenant", ""}, 2, "tenant_id: it is empty"},
		{[]string{"public.orders", "--tenant", "42"}, 2, "is no report"},
		{[]string{"all_orders", "--database-url", s.app.URL}, 3, "grant_access('" + s.app.User + "', 'daemon')"},
		{[]string{"all_orders", "--database-url", s.exporter.URL}, 3, "grant_access('" + s.exporter.User + "', 'app')"},
		{[]string{"pg_am", "--database-url", s.app.URL}, 3, "grant_access('" + s.app.User + "', 'adhoc')"},
		{[]string{"all_orders", "--database-url", pgtest.Empty(t).URL}, 1, "pgexport migrate"},
		{[]string{"all_orders", "-o", "missing/new.csv"}, 1, "create missing/new.csv: no such file"},
		{[]string{"--query", "SELECT 1 / (15000 - id) FROM orders"}, 4, "division by zero"},
	} {
		sh.start(slices.Concat([]string{"run"}, out, c.args)...).want(c.code, c.text)
	}

	if got := string(sh.read("old.csv")); got != "yesterday" {
		t.Errorf("the old file now holds %.40q", got)
	}
	sh.wantFiles("old.csv")
	s.wantJobs("failed")
}

func TestRunShowsABarAndCancelsOnInterrupt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(20_000)
	gate := s.gatedOrders(15_000)
	sh := newShell(t, s.dba)

	run := sh.startOnTerminal("run", "gated", "-o", "gated.csv", "--parallel", "1")
	run.await(`gated \[=*>-*\] [1-9][\d,]* rows`)
	gate.waitFor(1)
	// Its worker is no daemon, or this second run would wait for it.
	sh.start("run", "--query", "SELECT 1", "-o", os.DevNull).want(0)
	run.interrupt().want(130)
	gate.waitFor(0)
	sh.wantFiles("")
	s.wantJobs("cancelled expired")

	s.serve("--parallel", "1")
	run = newShell(t, s.app).start("run", "gated", "-o", "gated.csv")
	gate.waitFor(1)
	run.interrupt().want(130, "is cancelled")
	s.waitFor(s.newestJob().ID, "cancelled")
	s.waitUntilTidy()
	if strings.ContainsAny(run.output(), "\x1b\r") {
		t.Errorf("a pipe got a bar: %q", run.output())
	}
}

func TestRunStandsInForADaemonThatStops(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(20_000)
	gate := s.gatedOrders(15_000)
	daemon := s.serve("--parallel", "1")
	sh := newShell(t, s.dba)

	run := sh.start("run", "gated", "--profile", "data", "-o", "all.zip")
	gate.waitFor(1)
	daemon.stop()
	gate.open()
	run.want(0)

	archive, err := zip.OpenReader(filepath.Join(sh.dir, "all.zip"))
	must(t, err)
	defer archive.Close()
	if name := archive.File[0].Name; name != "all.csv" {
		t.Errorf("the archive holds %s", name)
	}
	sh.wantFiles("all.zip")
	s.wantJobs("expired")
}

func TestRunIntoAPipeThatCloses(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(20_000)
	sh := newShell(t, s.dba)

	for _, how := range []struct {
		end  func(*invocation, *os.File)
		code int
	}{
		{func(_ *invocation, reader *os.File) { must(t, reader.Close()) }, 141},
		{func(run *invocation, _ *os.File) { run.interrupt() }, 130}, // while the pipe is full
	} {
		reader, writer, err := os.Pipe()
		must(t, err)
		run := sh.prepare("run", "all_orders", "-o", "-")
		run.cmd.Stdout = writer
		run.start()
		must(t, writer.Close())
		_, err = reader.Read(make([]byte, 100))
		must(t, err)
		how.end(run, reader)
		run.want(how.code)
		_ = reader.Close()
	}
	sh.wantFiles("")
	s.wantJobs("expired expired")
}

func TestAnyJanitorExpiresTheFileOfAKilledRun(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(20_000)
	reader, writer, err := os.Pipe()
	must(t, err)
	defer reader.Close()
	defer writer.Close()

	run := newShell(t, s.dba).prepare("run", "all_orders", "-o", "-")
	run.cmd.Stdout = writer
	run.start()
	_, err = reader.Read(make([]byte, 100))
	must(t, err)
	must(t, run.cmd.Process.Kill())
	run.want(-1)

	janitor := &shell{t: t, dir: t.TempDir(), env: s.environment()}
	janitor.start("serve", "--once").want(0)
	s.wantJobs("done")
	s.dba.Exec(t, "UPDATE pgexport.export_jobs SET expires_at = now()")
	janitor.start("serve", "--once").want(0)
	s.wantJobs("expired")
}

func TestRunFetchesALinkAndVerifiesTheFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(20_000)
	daemon := s.serve()
	s.set("public_url = 'http://" + daemon.HTTP + "'")
	sh := newShell(t, s.app)

	sh.start("run", "all_orders", "-o", "near.csv").want(0)
	j := s.newestJob()
	want := s.file(j)
	if !bytes.Equal(sh.read("near.csv"), want) {
		t.Error("the saved file is not the stored one")
	}

	stored, err := url.Parse(j.FileLocation)
	must(t, err)
	for text, damaged := range map[string][]byte{
		"SHA-256":      slices.Concat([]byte("x"), want[1:]),
		"of the job's": want[:len(want)-1],
		"longer than":  slices.Concat(want, []byte("x")),
	} {
		must(t, os.WriteFile(stored.Path, damaged, 0o600))
		sh.start("run", "--job", j.ID, "-o", "damaged.csv").want(1, text)
	}
	must(t, os.WriteFile(stored.Path, want, 0o600))

	// As seen from another host, the path leads nowhere.
	s.dba.Exec(t, "UPDATE pgexport.export_jobs SET file_location = $1", "file://"+filepath.Join(sh.temp, "elsewhere"))
	sh.start("run", "--job", j.ID[:8], "-o", "far.csv").want(0)
	if !bytes.Equal(sh.read("far.csv"), want) || !strings.HasSuffix(s.events(j.ID), "link_made downloaded") {
		t.Errorf("the download differs, or the events %q lack it", s.events(j.ID))
	}

	s.set("public_url = 'http://" + daemon.AdminHTTP + "'")
	lost := sh.start("run", "--job", j.ID, "-o", "lost.csv")
	lost.want(1, "404", "public_url", "pgexport run --job "+j.ID[:8])
	if strings.Contains(lost.output(), "/download/") {
		t.Errorf("the error shows the link: %s", lost.output())
	}
	sh.start("run", "--job", j.ID, "-o", "wrong.xlsx").want(2, "has the format csv")
	sh.wantFiles("far.csv near.csv")
}

func TestRowsReachNoTerminalAsControlCharacters(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	sh := newShell(t, s.dba)
	const hostile = `E'\x1b]0;title\x07\u009b2J\rover\u202e'`

	rows := sh.startOnTerminal("run", "--query", "SELECT "+hostile, "-o", "-")
	rows.await(`\\u001b\]0;title\\u0007\\u009b2J\\u000dover\\u202e`)
	rows.want(0)
	sh.startOnTerminal("run", "pg_am", "--format", "xlsx", "-o", "-").want(2)

	failure := sh.start("run", "--query", "SELECT ("+hostile+" || random())::integer", "--tenant", "a\x1b[2Jb", "-o", "-")
	failure.want(4, `\u001b]0;title`)
	shown := []string{failure.output()}
	for _, args := range [][]string{{"jobs"}, {"jobs", "--json"}, {"jobs", s.newestJob().ID}} {
		shown = append(shown, sh.start(args...).want(0, `a\u001b[2Jb`))
	}
	if strings.ContainsAny(strings.Join(shown, ""), "\x1b\a\r\u009b\u202e") {
		t.Errorf("control characters got through: %q", shown)
	}
}
