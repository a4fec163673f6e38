package command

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

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

// wantJobs checks every job's status, oldest first, and that no file is noted for a janitor.
func wantJobs(s *rig.Site, statuses string) {
	s.T.Helper()
	got := pgtest.Value[string](s.T, s.DBA, `
		SELECT concat(string_agg(status, ' ' ORDER BY queue_order), (SELECT string_agg(' and loose ' || key, '') FROM pgexport.loose_files))
		FROM pgexport.export_jobs`)
	if got != statuses {
		s.T.Errorf("the jobs are %q, not %q", got, statuses)
	}
}

func TestRunWithNoDaemon(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(20_000)
	s.DBA.Exec(t, `CREATE TABLE "Price List" AS SELECT 'tea' AS "Item", 12345678901234567890 AS cents`)
	someoneElses := s.Insert(`{"report": "all_orders"}`)
	sh := rig.NewShell(t, s.DBA)

	sh.Start("run", "public.orders", "--profile", "data", "-o", "orders.CSV.gz").Want(0, "Saved 20,000 rows")
	s.WantCopyOf("SELECT * FROM orders", rig.OnlyMember(t, sh.Read("orders.CSV.gz")))

	sh.Start("run", "Price List", "-o", "prices.xlsx").Want(0, "column cents: written as text in 1 row")
	if got := fmt.Sprint(rig.FirstSheet(t, sh.Read("prices.xlsx"))); got != "[[Item cents] [tea 12345678901234567890]]" {
		t.Errorf("the sheet is %s", got)
	}

	piped := sh.Start("run", "orders", "-q", "-o", "-", "--tenant", "42", "--profile", "data", "--no-header",
		"--filter", "total >= 500", "--filter", `{"status": ["paid", "new"]}`, "--columns", "total, id", "--order-by", "total desc")
	want := s.DBA.Psql(t, "-c", `COPY (SELECT total, id FROM orders WHERE tenant_id = 42 AND total >= 500 AND status IN ('paid', 'new')
		ORDER BY total DESC, id) TO STDOUT (FORMAT csv)`)
	if got := piped.Want(0); got != string(want) || got == "" || piped.Stderr.String() != "" {
		t.Errorf("the pipe got %d bytes, not COPY's %d, and standard error %q", len(got), len(want), piped.Stderr.String())
	}

	sh.WantFiles("orders.CSV.gz prices.xlsx")
	wantJobs(s, "queued expired expired expired")

	// A job that someone else waits for is not put in a store that is about to go.
	sh.Start("run", "--job", someoneElses, "-o", "theirs.csv").Want(2, "--storage")
	sh.Start("run", "--job", someoneElses, "-o", "theirs.csv", "--storage", s.Storage).Want(0)
	if !bytes.Equal(sh.Read("theirs.csv"), s.File(s.Job(someoneElses))) {
		t.Error("the saved file is not the stored one")
	}
}

func TestRunRefusesAndLeavesTheOldFile(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(20_000)
	sh := rig.NewShell(t, s.DBA)
	rig.Must(t, os.WriteFile(filepath.Join(sh.Dir, "old.csv"), []byte("yesterday"), 0o600))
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
		{[]string{"all_orders", "--database-url", s.App.URL}, 3, "grant_access('" + s.App.User + "', 'daemon')"},
		{[]string{"all_orders", "--database-url", s.Exporter.URL}, 3, "grant_access('" + s.Exporter.User + "', 'app')"},
		{[]string{"pg_am", "--database-url", s.App.URL}, 3, "grant_access('" + s.App.User + "', 'adhoc')"},
		{[]string{"all_orders", "--database-url", pgtest.Empty(t).URL}, 1, "pgexport migrate"},
		{[]string{"all_orders", "-o", "missing/new.csv"}, 1, "create missing/new.csv: no such file"},
		{[]string{"--query", "SELECT 1 / (15000 - id) FROM orders"}, 4, "division by zero"},
	} {
		sh.Start(slices.Concat([]string{"run"}, out, c.args)...).Want(c.code, c.text)
	}

	if got := string(sh.Read("old.csv")); got != "yesterday" {
		t.Errorf("the old file now holds %.40q", got)
	}
	sh.WantFiles("old.csv")
	wantJobs(s, "failed")
}

func TestRunShowsABarAndCancelsOnInterrupt(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(20_000)
	gate := s.GatedOrders(15_000)
	sh := rig.NewShell(t, s.DBA)

	run := sh.StartOnTerminal("run", "gated", "-o", "gated.csv", "--parallel", "1")
	run.Await(`gated \[=*>-*\] [1-9][\d,]* rows`)
	gate.WaitFor(1)
	// Its worker is no daemon, or this second run would wait for it.
	sh.Start("run", "--query", "SELECT 1", "-o", os.DevNull).Want(0)
	run.Interrupt().Want(130)
	gate.WaitFor(0)
	sh.WantFiles("")
	wantJobs(s, "cancelled expired")

	s.Serve("--parallel", "1")
	run = rig.NewShell(t, s.App).Start("run", "gated", "-o", "gated.csv")
	gate.WaitFor(1)
	run.Interrupt().Want(130, "is cancelled")
	s.WaitFor(s.NewestJob().ID, "cancelled")
	s.WaitUntilTidy()
	if strings.ContainsAny(run.Output(), "\x1b\r") {
		t.Errorf("a pipe got a bar: %q", run.Output())
	}
}

func TestRunStandsInForADaemonThatStops(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(20_000)
	gate := s.GatedOrders(15_000)
	daemon := s.Serve("--parallel", "1")
	sh := rig.NewShell(t, s.DBA)

	run := sh.Start("run", "gated", "--profile", "data", "-o", "all.zip")
	gate.WaitFor(1)
	daemon.Stop()
	gate.Open()
	run.Want(0)

	archive, err := zip.OpenReader(filepath.Join(sh.Dir, "all.zip"))
	rig.Must(t, err)
	defer archive.Close()
	if name := archive.File[0].Name; name != "all.csv" {
		t.Errorf("the archive holds %s", name)
	}
	sh.WantFiles("all.zip")
	wantJobs(s, "expired")
}

func TestRunIntoAPipeThatCloses(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(20_000)
	sh := rig.NewShell(t, s.DBA)

	for _, how := range []struct {
		end  func(*rig.Invocation, *os.File)
		code int
	}{
		{func(_ *rig.Invocation, reader *os.File) { rig.Must(t, reader.Close()) }, 141},
		{func(run *rig.Invocation, _ *os.File) { run.Interrupt() }, 130}, // while the pipe is full
	} {
		reader, writer, err := os.Pipe()
		rig.Must(t, err)
		run := sh.Prepare("run", "all_orders", "-o", "-")
		run.Cmd.Stdout = writer
		run.Start()
		rig.Must(t, writer.Close())
		_, err = reader.Read(make([]byte, 100))
		rig.Must(t, err)
		how.end(run, reader)
		run.Want(how.code)
		_ = reader.Close()
	}
	sh.WantFiles("")
	wantJobs(s, "expired expired")
}

func TestAnyJanitorExpiresTheFileOfAKilledRun(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(20_000)
	reader, writer, err := os.Pipe()
	rig.Must(t, err)
	defer reader.Close()
	defer writer.Close()

	run := rig.NewShell(t, s.DBA).Prepare("run", "all_orders", "-o", "-")
	run.Cmd.Stdout = writer
	run.Start()
	_, err = reader.Read(make([]byte, 100))
	rig.Must(t, err)
	rig.Must(t, run.Cmd.Process.Kill())
	run.Want(-1)

	janitor := &rig.Shell{T: t, Dir: t.TempDir(), Env: s.Environment()}
	janitor.Start("serve", "--once").Want(0)
	wantJobs(s, "done")
	s.DBA.Exec(t, "UPDATE pgexport.export_jobs SET expires_at = now()")
	janitor.Start("serve", "--once").Want(0)
	wantJobs(s, "expired")
}

func TestRunFetchesALinkAndVerifiesTheFile(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(20_000)
	daemon := s.Serve()
	s.Set("public_url = 'http://" + daemon.HTTP + "'")
	sh := rig.NewShell(t, s.App)

	sh.Start("run", "all_orders", "-o", "near.csv").Want(0)
	j := s.NewestJob()
	want := s.File(j)
	if !bytes.Equal(sh.Read("near.csv"), want) {
		t.Error("the saved file is not the stored one")
	}

	stored, err := url.Parse(j.FileLocation)
	rig.Must(t, err)
	for text, damaged := range map[string][]byte{
		"SHA-256":      slices.Concat([]byte("x"), want[1:]),
		"of the job's": want[:len(want)-1],
		"longer than":  slices.Concat(want, []byte("x")),
	} {
		rig.Must(t, os.WriteFile(stored.Path, damaged, 0o600))
		sh.Start("run", "--job", j.ID, "-o", "damaged.csv").Want(1, text)
	}
	rig.Must(t, os.WriteFile(stored.Path, want, 0o600))

	// As seen from another host, the path leads nowhere.
	s.DBA.Exec(t, "UPDATE pgexport.export_jobs SET file_location = $1", "file://"+filepath.Join(sh.Temp, "elsewhere"))
	sh.Start("run", "--job", j.ID[:8], "-o", "far.csv").Want(0)
	if !bytes.Equal(sh.Read("far.csv"), want) || !strings.HasSuffix(s.Events(j.ID), "link_made downloaded") {
		t.Errorf("the download differs, or the events %q lack it", s.Events(j.ID))
	}

	s.Set("public_url = 'http://" + daemon.AdminHTTP + "'")
	lost := sh.Start("run", "--job", j.ID, "-o", "lost.csv")
	lost.Want(1, "404", "public_url", "pgexport run --job "+j.ID[:8])
	if strings.Contains(lost.Output(), "/download/") {
		t.Errorf("the error shows the link: %s", lost.Output())
	}
	sh.Start("run", "--job", j.ID, "-o", "wrong.xlsx").Want(2, "has the format csv")
	sh.WantFiles("far.csv near.csv")
}

func TestRowsReachNoTerminalAsControlCharacters(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	sh := rig.NewShell(t, s.DBA)
	const hostile = `E'\x1b]0;title\x07\u009b2J\rover\u202e'`

	rows := sh.StartOnTerminal("run", "--query", "SELECT "+hostile, "-o", "-")
	rows.Await(`\\u001b\]0;title\\u0007\\u009b2J\\u000dover\\u202e`)
	rows.Want(0)
	sh.StartOnTerminal("run", "pg_am", "--format", "xlsx", "-o", "-").Want(2)

	failure := sh.Start("run", "--query", "SELECT ("+hostile+" || random())::integer", "--tenant", "a\x1b[2Jb", "-o", "-")
	failure.Want(4, `\u001b]0;title`)
	shown := []string{failure.Output()}
	for _, args := range [][]string{{"jobs"}, {"jobs", "--json"}, {"jobs", s.NewestJob().ID}} {
		shown = append(shown, sh.Start(args...).Want(0, `a\u001b[2Jb`))
	}
	if strings.ContainsAny(strings.Join(shown, ""), "\x1b\a\r\u009b\u202e") {
		t.Errorf("control characters got through: %q", shown)
	}
}
