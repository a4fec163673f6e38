// Package docs tests the manual against the code.
package docs

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func pages(t *testing.T) []string {
	t.Helper()
	top, err := filepath.Glob("*.md")
	below, belowErr := filepath.Glob("*/*.md")
	if err := errors.Join(err, belowErr); err != nil {
		t.Fatal(err)
	}
	return slices.Concat(top, below, []string{"../README.md"})
}

var sqlBlock = regexp.MustCompile("(?ms)^ *```sql\n(.*?)^ *```$")

// followed are the pages whose SQL needs their shell commands. The tests in daemon/e2e/links do both.
var followed = []string{"start.md", "../README.md"}

// sharedScripts are the scripts in testdata that several pages take for granted.
var sharedScripts = map[string][]string{
	"invoices.sql": {"guides/reports.md", "reference/relations.md"},
	"orders_report.sql": {"guides/customers.md", "guides/links.md", "guides/notices.md", "guides/page.md", "guides/schedules.md",
		"internals/queue.md", "reference/destinations.md", "reference/requests.md"},
}

// scriptOf names the script in testdata that a page takes for granted. It need not exist.
func scriptOf(page string) string {
	for script, pages := range sharedScripts {
		if slices.Contains(pages, page) {
			return script
		}
	}
	return strings.TrimSuffix(strings.TrimPrefix(page, "../"), ".md") + ".sql"
}

// A page's SQL blocks run in order through psql, as the schema's owner, on the sample orders
// and after its script in testdata, if it has one.
func TestSQLExamplesRun(t *testing.T) {
	first := pgtest.Empty(t)
	first.Super(t).Exec(t, "ALTER ROLE "+first.User+" CREATEROLE")
	for _, role := range []string{"shop", "exporter", "analyst", "grafana", "authenticated"} {
		first.Super(t).Exec(t, "CREATE ROLE "+role+" ROLE "+first.User)
	}

	for _, page := range pages(t) {
		var script strings.Builder
		given, _ := os.ReadFile(filepath.Join("testdata", scriptOf(page)))
		script.Write(given)
		for _, block := range sqlBlock.FindAllStringSubmatch(read(t, page), -1) {
			script.WriteString(block[1])
		}
		if script.Len() == 0 || slices.Contains(followed, page) {
			continue
		}
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			db := pgtest.New(t)
			db.LoadOrders(t, 1000)
			path := filepath.Join(t.TempDir(), "examples.sql")
			if err := os.WriteFile(path, []byte(script.String()), 0o600); err != nil {
				t.Fatal(err)
			}
			db.Psql(t, "--file", path)
		})
	}
}

var (
	link    = regexp.MustCompile(`(?:\]\(|src=")([^):#"]*)(?:#([^)]+))?[)"]`)
	heading = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notSlug = regexp.MustCompile(`[^\pL\pN _-]`)
	fenced  = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
)

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, l := range link.FindAllStringSubmatch(fenced.ReplaceAllString(read(t, page), ""), -1) {
			target, anchor := page, l[2]
			if l[1] != "" {
				target = filepath.Join(filepath.Dir(page), l[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !anchors(read(t, target))[anchor] {
				t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
			}
		}
	}
}

func anchors(page string) map[string]bool {
	slugs := map[string]bool{}
	for _, h := range heading.FindAllStringSubmatch(page, -1) {
		slugs[strings.ReplaceAll(notSlug.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")] = true
	}
	return slugs
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	readme := read(t, "../README.md")
	for _, page := range pages(t) {
		if page != "../README.md" && !strings.Contains(readme, "(docs/"+page+")") {
			t.Errorf("the README has no link to %s", page)
		}
	}
}
