//go:build interop

package feed

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/localpg"
	"pgexport/sql/pgtest"
)

func TestInteropFeedThroughPgBouncer(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadFeed(3000)
	s.DBA.Exec(t, "CREATE VIEW some_unsent AS SELECT * FROM unsent LIMIT 1000")
	s.Serve("--database-url", pgtest.PgBouncer(t, s.Exporter).URL, "--direct-url", s.Exporter.URL)

	for _, source := range []string{"some_unsent", "some_unsent", "unsent", "unsent"} {
		setFeed(s, "source = $1", source)
		s.Export(rig.FeedJob)
	}
	wantSentOnce(s, 3000)
}

func TestInteropFeedRecipeInTheDocs(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(rig.Root + "/docs/feeds.md")
	rig.Must(t, err)
	blocks := map[string][]string{}
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		blocks[block[1]] = append(blocks[block[1]], block[2])
	}

	s := rig.NewSite(t)
	s.DBA.Exec(t, "ALTER DEFAULT PRIVILEGES REVOKE SELECT ON TABLES FROM "+s.Exporter.User) // the page's grants must do
	s.DBA.LoadOrders(t, 1000)
	apply := func(sql string) {
		s.DBA.Exec(t, strings.ReplaceAll(sql, "exporter", s.Exporter.User))
		if problems := s.DBA.Psql(t, "-Atc", "SELECT pgexport.check_reports('"+s.Exporter.User+"')"); len(problems) > 0 {
			t.Fatalf("%s", problems)
		}
	}
	s.Set("public_url = 'http://" + s.Serve().HTTP + "'")
	night := func() (id string) {
		s.DBA.Exec(t, "UPDATE pgexport.export_schedules SET next_run_at = now()")
		pgtest.Eventually(t, "the schedule has fired", func() bool {
			return pgtest.Value[bool](t, s.App, "SELECT next_run_at > now() FROM pgexport.export_schedules")
		})
		return s.WaitFor(pgtest.Value[string](t, s.App, "SELECT id FROM pgexport.export_jobs ORDER BY created_at DESC"), "done").ID
	}

	dir, path := t.TempDir(), ""
	for _, program := range []string{"psql", "curl", "sha256sum"} {
		path += filepath.Dir(pgtest.Program(t, program)) + ":"
	}
	consume := func() string {
		consumer := exec.CommandContext(t.Context(), "sh", "-c", blocks["sh"][0])
		consumer.Dir = dir
		consumer.Env = append(localpg.Environ(), "PATH="+path+os.Getenv("PATH"), "DATABASE_URL="+s.App.URL, "no_proxy=127.0.0.1")
		output, err := consumer.CombinedOutput()
		if (err == nil) != (len(output) == 0) {
			t.Fatalf("the consumer ended with %v: %s", err, output)
		}
		return string(output)
	}
	delivered := func(name string) []int64 {
		file, err := os.ReadFile(filepath.Join(dir, "inbox", name))
		rig.Must(t, err)
		return ids(t, file)
	}

	apply(blocks["sql"][0])
	night()
	apply(blocks["sql"][1])
	s.DBA.Exec(t, `
		UPDATE orders SET status = 'refunded' WHERE id = 7;
		INSERT INTO orders VALUES (1001, 42, now(), 'new', 1, 'New', 'new@example.com')`)
	night()
	if output := consume() + consume(); output != "" {
		t.Fatal(output)
	}
	if first, second := delivered("orders-1.csv"), delivered("orders-2.csv"); len(first) != 1000 || !slices.Equal(second, []int64{7, 1001}) {
		t.Errorf("the consumer got %d rows, and then %v", len(first), second)
	}
	if !pgtest.Value[bool](t, s.App, "SELECT count(acknowledged_at) = 2 FROM pgexport.export_jobs") {
		t.Error("the consumer did not acknowledge its files")
	}

	s.App.Exec(t, "SELECT pgexport.acknowledge($1)", night())
	night()
	if output := consume(); output != "file 3 is missing\n" {
		t.Errorf("after someone else took a file, the consumer says %q", output)
	}
}
