package browsertest

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/accessibility"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"pgexport/sql/pgtest"
)

var screenshots = flag.String("screenshots", "", "save the pages as PNG files in this directory")

// Tab is a page in a Chromium of its own.
type Tab struct {
	Ctx       context.Context
	Downloads string

	t        *testing.T
	noScript bool
}

func NewTab(t *testing.T) *Tab {
	t.Helper()
	ctx, downloads := Open(t)
	return &Tab{Ctx: ctx, Downloads: downloads, t: t}
}

func (b *Tab) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *Tab) WithoutJavaScript() *Tab {
	b.t.Helper()
	_, err := chromedp.Call(b.Ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	b.must(err)
	b.noScript = true
	return b
}

// Offline fails every request of the page, as when the daemon is down.
func (b *Tab) Offline(is bool) {
	b.t.Helper()
	var blocked network.SetBlockedURLsParams
	if is {
		blocked.URLPatterns = []*network.BlockPattern{{URLPattern: "*://*:*/*", Block: true}}
	}
	_, err := chromedp.Call(b.Ctx, network.SetBlockedURLs, blocked)
	b.must(err)
}

func (b *Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.must(chromedp.Do(b.Ctx, steps...))
}

// Ask evaluates an expression, also where the page may run no script, and returns it as text.
func (b *Tab) Ask(expression string) string {
	b.t.Helper()
	answer, err := chromedp.Run(b.Ctx, chromedp.Evaluate[string]("String("+expression+")"))
	b.must(err)
	return answer
}

// Until waits for an expression to hold.
func (b *Tab) Until(expression string) {
	b.t.Helper()
	pgtest.Eventually(b.t, expression, func() bool {
		holds, err := chromedp.Run(b.Ctx, chromedp.Evaluate[bool]("Boolean("+expression+")")) // fails during a reload
		return err == nil && holds
	})
}

// find waits until the page has loaded and shows that element, and returns an expression for it.
func (b *Tab) find(selector string) string {
	b.t.Helper()
	element := "[...document.querySelectorAll(" + strconv.Quote(selector) + ")].find((e) => e.checkVisibility())"
	b.Until("document.readyState === 'complete' && " + element)
	return element
}

// Reload tries again while the page is on its way to another.
func (b *Tab) Reload() {
	b.t.Helper()
	pgtest.Eventually(b.t, "the page reloads", func() bool { return chromedp.Do(b.Ctx, chromedp.Reload()) == nil })
}

func (b *Tab) Click(selector string) {
	b.t.Helper()
	b.Ask(b.find(selector) + ".click()")
}

// Fill gives a control a value, as if it had been typed or chosen.
func (b *Tab) Fill(selector, value string) {
	b.t.Helper()
	b.Ask("((e) => { e.focus(); e.value = " + strconv.Quote(value) +
		"; for (const type of ['input', 'change']) e.dispatchEvent(new Event(type, {bubbles: true})) })(" + b.find(selector) + ")")
}

func (b *Tab) Press(keys string) {
	b.t.Helper()
	b.Do(chromedp.KeyEvent(keys))
}

// TabTo presses Tab until the focus is on what starts with that text or label.
func (b *Tab) TabTo(name string) {
	b.t.Helper()
	for range 100 {
		b.Press(kb.Tab)
		if strings.HasPrefix(b.Ask("((e) => (e.ariaLabel ?? (e.labels?.[0] ?? e).innerText).trim())(document.activeElement)"), name) {
			return
		}
	}
	b.t.Fatalf("the keyboard does not reach %q", name)
}

// Sees waits until the visible text has all the parts.
func (b *Tab) Sees(parts ...string) {
	b.t.Helper()
	Sees(b.Ctx, b.t, parts...)
}

func (b *Tab) Lacks(part string) {
	b.t.Helper()
	if text := b.Ask(visibleText); strings.Contains(text, part) {
		b.t.Errorf("want no %q in %q", part, text)
	}
}

func (b *Tab) Saved(name, content string) {
	b.t.Helper()
	Saved(b.t, b.Downloads, name, []byte(content))
}

// Check asks that the page fit a desktop in light colours and a phone in dark ones, and that axe find nothing in either.
func (b *Tab) Check(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		scheme, text  string
		width, height int64
	}{{"dark", "rgb(233, 237, 245)", 320, 640}, {"light", "rgb(26, 33, 48)", 860, 640}} {
		_, err := chromedp.Call(b.Ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{
				{Name: "prefers-color-scheme", Value: screen.scheme}, {Name: "prefers-reduced-motion", Value: "reduce"},
			},
		})
		b.must(err)
		b.Do(chromedp.EmulateViewport(screen.width, screen.height))
		if got := b.Ask("[getComputedStyle(document.body).color, document.documentElement.scrollWidth <= innerWidth]"); got != screen.text+",true" {
			b.t.Errorf("%s, %s: the colour and whether it fits are %s", name, screen.scheme, got)
		}
		if !b.noScript { // axe needs timers
			if found := b.axe(); found != "" {
				b.t.Errorf("%s, %s: axe finds %s", name, screen.scheme, found)
			}
		}
		if *screenshots != "" {
			height, _ := strconv.ParseInt(b.Ask("document.documentElement.scrollHeight"), 10, 64)
			b.Do(chromedp.EmulateViewport(screen.width, height))
			png, err := chromedp.Run(b.Ctx, chromedp.CaptureScreenshot())
			b.must(err)
			b.must(os.WriteFile(filepath.Join(*screenshots, name+"-"+screen.scheme+".png"), png, 0o600))
		}
	}
}

func (b *Tab) axe() string {
	b.t.Helper()
	if b.Ask("typeof axe") == "undefined" {
		source, err := os.ReadFile(filepath.Join(os.Getenv("NODE_PATH"), "axe-core/axe.min.js"))
		if err != nil {
			b.t.Fatalf("this test needs npm's axe-core in NODE_PATH: %v", err)
		}
		_, err = chromedp.Call(b.Ctx, runtime.Evaluate, runtime.EvaluateParams{Expression: string(source)})
		b.must(err)
	}
	b.Ask(`delete window.found, void axe.run().then(({violations}) =>
		window.found = violations.map((v) => v.id + ": " + v.nodes[0].html + " " + v.nodes[0].failureSummary).join("\n"))`)
	b.Until("'found' in window")
	return b.Ask("found")
}

// Announces asks that a screen reader be given each "role name".
func (b *Tab) Announces(wanted ...string) {
	b.t.Helper()
	tree, err := chromedp.Call(b.Ctx, accessibility.GetFullAXTree, accessibility.GetFullAXTreeParams{})
	b.must(err)
	var nodes []string
	for _, node := range tree.Nodes {
		var role, name string
		if node.Role != nil && node.Name != nil && json.Unmarshal(node.Role.Value, &role) == nil && json.Unmarshal(node.Name.Value, &name) == nil {
			nodes = append(nodes, role+" "+name)
		}
	}
	for _, want := range wanted {
		if !slices.Contains(nodes, want) {
			b.t.Errorf("no %q among %q", want, nodes)
		}
	}
}
