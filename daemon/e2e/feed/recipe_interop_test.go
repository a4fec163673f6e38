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

// recipe is a site that follows docs/feeds.md, and its consumer's directory.
type recipe struct {
	*rig.Site
	page, dir string
	daemon    *rig.Process
}

func newRecipe(t *testing.T) *recipe {
	page, err := os.ReadFile(rig.Root + "/docs/feeds.md")
	rig.Must(t, err)
	r := &recipe{Site: rig.NewSite(t), page: string(page), dir: t.TempDir()}
	r.DBA.Exec(t, "ALTER DEFAULT PRIVILEGES REVOKE SELECT ON TABLES FROM "+r.Exporter.User) // the page's grants must do
	r.DBA.LoadOrders(t, 1000)
	r.serve()
	r.apply("CREATE VIEW unsent_orders")
	return r
}

func (r *recipe) serve() {
	r.daemon = r.Serve()
	r.Set("public_url = 'http://" + r.daemon.HTTP + "'")
}

// block returns the page's block of code that has the text.
func (r *recipe) block(text string) string {
	for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(r.page, -1) {
		if strings.Contains(block[1], text) {
			return block[1]
		}
	}
	r.T.Fatalf("the page has no block with %q", text)
	return ""
}

func (r *recipe) apply(text string) {
	r.DBA.Exec(r.T, strings.ReplaceAll(r.block(text), "exporter", r.Exporter.User))
	if problems := r.DBA.Psql(r.T, "-Atc", "SELECT pgexport.check_reports('"+r.Exporter.User+"')"); len(problems) > 0 {
		r.T.Fatalf("%s", problems)
	}
}

// night fires the schedule, and returns its job when it is done.
func (r *recipe) night() (id string) {
	r.DBA.Exec(r.T, "UPDATE pgexport.export_schedules SET next_run_at = now()")
	rig.WaitUntilTrue(r.T, r.App, "SELECT next_run_at > now() FROM pgexport.export_schedules")
	return r.WaitFor(r.NewestJob().ID, "done").ID
}

func (r *recipe) send(tenant string) (id string) {
	return r.WaitFor(r.Insert(`{"report": "erp", "tenant_id": "`+tenant+`"}`), "done").ID
}

// consume runs the script, and wants it to say just that, and to fail if it says anything.
func (r *recipe) consume(complaint string) {
	r.T.Helper()
	var path string
	for _, program := range []string{"psql", "curl", "sha256sum"} {
		path += filepath.Dir(pgtest.Program(r.T, program)) + ":"
	}
	consumer := exec.CommandContext(r.T.Context(), "sh", "-c", r.block("./inbox"))
	consumer.Dir = r.dir
	consumer.Env = append(localpg.Environ(), "PATH="+path+os.Getenv("PATH"), "DATABASE_URL="+r.App.URL, "no_proxy=127.0.0.1")
	if output, err := consumer.CombinedOutput(); string(output) != complaint || (err == nil) != (complaint == "") {
		r.T.Fatalf("the consumer ended with %v: %s", err, output)
	}
}

// delivered returns the ids in the inbox's files of those names, in order.
func (r *recipe) delivered(pattern string) (all []int64) {
	paths, err := filepath.Glob(filepath.Join(r.dir, "inbox", pattern))
	rig.Must(r.T, err)
	for _, path := range paths {
		file, err := os.ReadFile(path)
		rig.Must(r.T, err)
		all = append(all, ids(r.T, file)...)
	}
	slices.Sort(all)
	return all
}

func (r *recipe) unacknowledged() int {
	return pgtest.Value[int](r.T, r.App, "SELECT count(*) FROM pgexport.export_jobs WHERE acknowledged_at IS NULL")
}

func TestInteropFeedRecipeInTheDocs(t *testing.T) {
	t.Parallel()
	r := newRecipe(t)
	r.night()
	r.apply("send_order_again")
	r.DBA.Exec(t, `
		UPDATE orders SET status = 'refunded' WHERE id = 7;
		INSERT INTO orders VALUES (1001, 42, now(), 'new', 1, 'New', 'new@example.com')`)
	r.night()
	r.consume("")
	r.consume("")
	if first, second := r.delivered("orders-all-1-*"), r.delivered("orders-all-2-*"); len(first) != 1000 || !slices.Equal(second, []int64{7, 1001}) {
		t.Errorf("the consumer got %d rows, and then %v", len(first), second)
	}
	if r.unacknowledged() > 0 {
		t.Error("the consumer did not acknowledge its files")
	}

	r.App.Exec(t, "SELECT pgexport.acknowledge($1)", r.night()) // someone else takes a file
	r.night()
	r.consume("tenant all: file 3 is missing\n")
	if r.unacknowledged() != 1 {
		t.Error("the consumer acknowledged a file that it did not fetch")
	}
}

func TestInteropFeedRecipeWithTwoTenantsAndAcrossARestore(t *testing.T) {
	t.Parallel()
	r := newRecipe(t)
	r.apply("send_order_again")
	r.page = strings.Replace(r.page, "LIMIT 100000;", "LIMIT 400;", 1)
	r.apply("CREATE VIEW next_unsent_orders")
	// One tenant's backlog fills two files before the other's first row.
	r.DBA.Exec(t, "UPDATE orders SET tenant_id = CASE WHEN id <= 900 THEN 42 ELSE 7 END")

	r.send("7")
	r.night()
	r.consume("")
	if few, many := r.delivered("orders-7-1-*"), r.delivered("orders-42-1-*"); len(few) != 100 || len(many) != 400 {
		t.Fatalf("the tenants' first files have %d and %d rows", len(few), len(many))
	}

	// The backup has a file as waiting that is then taken and removed, and lacks tenant 7's second.
	taken := r.night()
	restore := r.Backup()
	r.send("7")
	r.consume("")
	r.App.Exec(t, "SELECT pgexport.discard($1)", taken)
	r.WaitUntilTidy()
	r.daemon.Stop()

	r.Site = restore()
	r.DBA.Exec(t, "SELECT pgexport.adopt()")
	r.DBA.Exec(t, "INSERT INTO orders VALUES (1001, 7, now(), 'new', 1, 'New', 'new@example.com')")
	r.serve()
	r.send("7")
	r.night()
	r.consume("")
	if got := r.delivered("*"); len(got) != 1001 || len(slices.Compact(got)) != 1001 || r.unacknowledged() > 0 {
		t.Errorf("the consumer has %d rows of 1001, and left %d files", len(got), r.unacknowledged())
	}
}
