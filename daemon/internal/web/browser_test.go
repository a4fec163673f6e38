//go:build interop

package web

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/accessibility"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"pgexport/daemon/internal/browsertest"
	"pgexport/sql/pgtest"
)

var screenshots = flag.String("screenshots", "", "save the pages as PNG files in this directory")

// tab is a page in a Chromium of its own.
type tab struct {
	*testing.T
	ctx       context.Context
	downloads string
}

func newTab(t *testing.T) tab {
	t.Helper()
	ctx, downloads := browsertest.Open(t)
	return tab{t, ctx, downloads}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	must(b.T, chromedp.Do(b.ctx, steps...))
}

// sees waits until the visible text has all the parts.
func (b tab) sees(parts ...string) {
	b.Helper()
	browsertest.Sees(b.ctx, b.T, parts...)
}

func (b tab) saved(name, content string) {
	b.Helper()
	pgtest.Eventually(b, name+" is saved", func() bool {
		got, _ := os.ReadFile(filepath.Join(b.downloads, name))
		return string(got) == content
	})
}

// check asks that the page fit a desktop in light colours and a phone in dark ones.
func (b tab) check(name string) {
	b.Helper()
	for _, screen := range []struct {
		scheme, background string
		width, height      int64
	}{{"light", "rgb(243, 245, 248)", 560, 300}, {"dark", "rgb(16, 19, 26)", 320, 480}} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{
				{Name: "prefers-color-scheme", Value: screen.scheme}, {Name: "prefers-reduced-motion", Value: "reduce"},
			},
		})
		must(b.T, err)
		b.do(chromedp.EmulateViewport(screen.width, screen.height))
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](
			"getComputedStyle(document.body).backgroundColor + ' ' + (document.documentElement.scrollWidth <= innerWidth)"))
		if err != nil || got != screen.background+" true" {
			b.Errorf("%s, %s: the background and whether it fits are %s, %v", name, screen.scheme, got, err)
		}
		if *screenshots != "" {
			png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
			must(b.T, err)
			must(b.T, os.WriteFile(filepath.Join(*screenshots, name+"-"+screen.scheme+".png"), png, 0o600))
		}
	}
}

// announces asks that a screen reader be given each "role name".
func (b tab) announces(wanted ...string) {
	b.Helper()
	tree, err := chromedp.Call(b.ctx, accessibility.GetFullAXTree, accessibility.GetFullAXTreeParams{})
	must(b.T, err)
	var nodes []string
	for _, node := range tree.Nodes {
		if node.Role != nil && node.Name != nil {
			nodes = append(nodes, strings.ReplaceAll(fmt.Sprintf("%s %s", node.Role.Value, node.Name.Value), `"`, ""))
		}
	}
	for _, want := range wanted {
		if !slices.Contains(nodes, want) {
			b.Errorf("no %q among %q", want, nodes)
		}
	}
}

func TestInteropThePageFollowsAJobToItsDownload(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), newTab(t)
	console := chromedp.Console(b.ctx)
	job := s.Add(t, `{"file_name": "Orders, März"}`)

	b.do(chromedp.Navigate(job.Link(t) + "#from-a-mail"))
	b.sees("Waiting for your export to start", "Orders, März.csv")
	b.check("queued")

	job.Start(t).Set(t, "rows_done = 20000, rows_estimated = 2000000, heartbeat_at = started_at + '3 s'")
	b.sees("Preparing your export", "20,000", "About 5 min left")
	job.Set(t, "rows_done = 1240000, heartbeat_at = started_at + '19 s'")
	b.sees("1,240,000", "About 12 s left")
	b.announces("heading Preparing your export", "progressbar Export progress", "status ")
	b.check("running")

	s.finish(t, job, []byte("the rows"))
	b.saved("Orders, März.csv", "the rows")
	b.sees("Your export is ready")
	b.announces("link Download again")
	b.check("done")
	must(t, os.Remove(filepath.Join(b.downloads, "Orders, März.csv")))
	b.do(chromedp.Click("a.button"))
	b.saved("Orders, März.csv", "the rows")
	if events := job.Events(t, "downloaded"); len(events) != 2 {
		t.Errorf("the trail has %v, want two downloads", events)
	}

	// A breach of the content security policy would have been logged by now.
	_, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("console.log('end'), true"))
	must(t, err)
	for message, err := range console {
		if err != nil || message.Text != "end" {
			t.Errorf("the console has %v, %v", message, err)
		}
		break
	}
}

func TestInteropThePageOutlastsAnOutageAndReportsAFailure(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), newTab(t)
	job := s.Add(t, `{"file_name": "`+strings.Repeat("W", 120)+`"}`).Start(t)
	b.do(chromedp.Navigate(job.Link(t)))

	s.Exec(t, "ALTER TABLE pgexport.links RENAME TO away")
	b.sees("Preparing your export", "Trying again")
	b.check("offline")
	s.Exec(t, "ALTER TABLE pgexport.away RENAME TO links")

	job.Fail(t, "too_many_rows")
	b.sees("Your export failed", "too_many_rows")
	b.check("failed")
}

func TestInteropThePageWorksWithoutJavaScript(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), newTab(t)
	_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	must(t, err)
	job := s.Add(t, `{"file_name": "plain"}`)
	b.do(chromedp.Navigate(job.Link(t) + "#from-a-mail"))
	b.sees("Waiting", "stops refreshing")

	job.Start(t).Set(t, "rows_done = 1000")
	b.sees("Preparing", "1,000")
	s.finish(t, job, []byte("the rows"))
	b.saved("plain.csv", "the rows")
}
