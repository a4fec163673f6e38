//go:build interop

package portal

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	cdpage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"pgexport/daemon/internal/browsertest"
	"pgexport/sql/pgtest"
)

func TestInteropAUserExportsAndSchedulesWithAndWithoutJavaScript(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"script", "plain"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s, b := newSite(t), browsertest.NewTab(t)
			update := func(string) {}
			if mode == "plain" {
				b.WithoutJavaScript()
				update = func(offer string) { b.Click(`.unscripted[value="update` + offer + `"]`) }
			}
			b.Do(chromedp.Navigate(s.link(t, `{"time_zone": "Europe/Berlin", "reports": ["sales", {"report": "revenue", "params": {"shop": 8}}]}`)))
			b.Sees("All rows", "3 of 9")
			b.Check(mode + "-form")
			b.Click(`[id="0.filters"] summary`)
			for i, column := range []string{"kind", "created_at", "total"} {
				b.Fill(".add", column)
				update(" 0")
				b.Until(fmt.Sprintf("document.getElementById('0.filter%d.row')", i))
			}
			b.Click(`[name="0.filter0.value"][value="2"]`)
			b.Fill(`[id="0.filter1.test"]`, "between")
			b.Fill(`[id="0.filter1.from"]`, "2024-03-31")
			b.Fill(`[id="0.filter2.from"]`, "12,5")
			b.Click("[name=report][value='1']")
			update("")
			b.Sees("Since")
			b.Click("[value=export]")
			b.Sees("such as 1,234.5", "Fill this in")
			b.Check(mode + "-problems")

			b.Click("[name=report][value='1']")
			b.Fill(`[id="0.filter2.from"]`, "1,000")
			b.Click(`[id="0.columns"] summary`)
			b.Click(`[value="first 0 total"]`)
			b.Until(`document.querySelector("ol li").dataset.key === "total"`)
			b.Click("[value=export]")
			b.Sees("Waiting", "Kind: Trade", "≥ 1000")
			job := s.newest(t)
			if rows := s.rowsOf(t, job.ID); rows != "2" {
				t.Errorf("the job has the rows %q", rows)
			}
			job.Start(t).Set(t, "rows_done = 2500, rows_estimated = 10000")
			b.Sees("Preparing", "2,500 rows")
			b.Check(mode + "-running")
			s.finish(t, job, "the rows")
			b.Sees("Ready", "Available until")
			if mode == "plain" {
				b.Ask(`document.querySelector("iframe").contentDocument.querySelector("a").click()`)
			}
			name := pgtest.Value[string](t, s.App, "SELECT pgexport.download_name($1)", job.ID)
			b.Saved(name, "the rows")
			b.Reload()

			b.Click("nav a")
			b.Sees("Kind: Trade")
			b.Click("#repeat summary")
			b.Fill("#every", "every_month")
			b.Fill("#day", "15")
			b.Click("[value=schedule]")
			b.Sees("is saved", "Every month · Day 15 · 07:00 (Europe/Berlin)", "Next:")
			b.Check(mode + "-schedules")
			b.Click("a.plain")
			b.Fill("#every", "every_weekday")
			b.Click("[value=schedule]")
			b.Sees("Monday to Friday · 07:00")
			b.Click("[value^=pause]")
			b.Sees("Paused")
			b.Click(".confirm summary")
			b.Click(".danger")
			b.Sees("No schedules yet")

			b.Click("nav a:nth-child(2)")
			b.Click(".confirm summary")
			b.Sees("Delete this export")
			b.Check(mode + "-delete")
			if events := job.Events(t, "downloaded"); len(events) != 1 {
				t.Errorf("the trail has %v, want one download", events)
			}
			b.Click(".danger")
			b.Sees("No exports yet")
		})
	}
}

func TestInteropAWideReportByKeyboardAcrossAnOutage(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), browsertest.NewTab(t)
	s.Exec(t, `DO $$ BEGIN EXECUTE (SELECT format('CREATE TABLE wide (id int PRIMARY KEY, tenant_id int, %s)', string_agg(format('field_%s text', n), ', '))
		FROM generate_series(1, 298) AS n); END $$;
		INSERT INTO pgexport.export_reports (name, source, tenant_column, default_columns) VALUES ('wide', 'wide', 'tenant_id', '{id,field_1}')`)
	_, err := chromedp.Call(b.Ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Tokyo"})
	must(t, err)
	b.Do(chromedp.Navigate(s.link(t, `{"reports": ["wide"]}`)))
	b.Sees("2 of 300")

	b.TabTo("Filters")
	b.Press(kb.Enter)
	b.TabTo("Add a filter")
	b.Press(kb.ArrowDown + kb.ArrowDown + kb.ArrowDown + kb.Tab)
	b.Until(`document.getElementById("0.filter0.row")?.ariaLabel === "Field 1"`)
	b.Offline(true)
	b.Ask(`document.getElementById("0.filter0.from").focus()`)
	b.Press("tea")
	b.TabTo("Columns")
	b.Sees("Trying again")
	b.Press(kb.Enter)
	b.TabTo("Find a column")
	b.Press("d 297")
	b.TabTo("Field 297")
	b.Press(" ")
	b.Offline(false)
	b.Sees("3 of 300", "Field 1 contains tea")
	b.Lacks("Trying again")
	b.TabTo("Move up: Field 297")
	b.Press(kb.Enter)
	b.Until(`document.querySelectorAll("ol li")[1].dataset.key === "field_297" && document.activeElement.ariaLabel === "Move up: Field 297"`)
	b.Announces("checkbox Field 297", "button Remove: Field 1", "button Export")
	b.Check("wide")

	// Each stop of the focus comes after the last in the document, and none is moved about by the styles.
	if moved := b.Ask(`[...document.querySelectorAll("main *")].filter((e) => e.tabIndex > 0 || getComputedStyle(e).order !== "0").length`); moved != "0" {
		t.Errorf("%s elements are out of order", moved)
	}
	b.TabTo("Export")
	b.Press(kb.Enter)
	b.Sees("Waiting")
	if got := pgtest.Value[string](t, s.DB, "SELECT columns::text || (options ->> 'time_zone') FROM pgexport.export_jobs"); got != "{id,field_297,field_1}Asia/Tokyo" {
		t.Errorf("the job has %s", got)
	}
	b.Offline(true)
	b.TabTo("Cancel export")
	b.Press(kb.Enter)
	b.Sees("Cancelling")
	b.Offline(false)
	b.Sees("Cancelled")
}

// Leaving a field sends the form, and the answer moves all that stands below a problem.
func TestInteropThePageHoldsStillDuringAClick(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), browsertest.NewTab(t)
	b.Do(chromedp.Navigate(s.link(t, `{"reports": [{"report": "sales", "start": {"filters": {"total": {"gte": 1}}}}]}`)))
	b.Click(`[id="0.filters"] summary`)
	b.Ask(`((read, later) => {
		window.setTimeout = (work, ms) => ms || later(work); // the page's patience does not run out
		Response.prototype.text = function () { return read.call(this).finally(() => later(() => (window.shown = !!document.querySelector(".problem")))); };
		document.querySelector("[value=export]").dispatchEvent(new PointerEvent("pointerdown", { bubbles: true }));
	})(Response.prototype.text, setTimeout)`)
	b.Fill(`[id="0.filter0.from"]`, "1x")
	b.Until(`"shown" in window`)
	if b.Ask("shown") != "false" {
		t.Error("the page changed under the pointer")
	}
	b.Ask(`dispatchEvent(new PointerEvent("pointerup"))`)
	b.Sees("such as 1,234.5")
}

func TestInteropOnlyTheApplicationFramesThePageInEachLanguage(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), browsertest.NewTab(t)
	var link string
	framing := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><body style="margin: 0"><iframe src="%s" style="width: 100%%; height: 500px; border: 0"></iframe>`, link)
	})
	shop, stranger := httptest.NewServer(framing), httptest.NewServer(framing)
	defer shop.Close()
	defer stranger.Close()
	link = s.link(t, `{"return_url": "`+shop.URL+`/sales"}`)
	for site, want := range map[string]bool{shop.URL: true, stranger.URL: false} {
		b.Do(chromedp.Navigate(site))
		tree, err := chromedp.Call(b.Ctx, cdpage.GetFrameTree, struct{}{})
		must(t, err)
		if frame := tree.FrameTree.ChildFrames[0].Frame; (frame.UnreachableURL == "") != want {
			t.Errorf("the frame on %s has %+v", site, frame)
		}
	}

	b.Do(chromedp.Navigate(shop.URL))
	b.Press(strings.Repeat(kb.Tab, 10) + kb.Enter) // past three tabs, four sections, the format and the mail, since a frame has no way back
	pgtest.Eventually(t, "the frame has made a job", func() bool { return pgtest.Value[bool](t, s.DB, "SELECT count(*) = 1 FROM pgexport.export_jobs") })
	s.finish(t, s.newest(t).Start(t), "the rows")
	b.Saved(pgtest.Value[string](t, s.App, "SELECT pgexport.download_name($1)", s.newest(t).ID), "the rows")

	for language := range strings.FieldsSeq("en de es fr pt ru vi ja zh") {
		b.Do(chromedp.Navigate(s.link(t, `{"locale": "`+language+`", "return_url": "https://shop.example", "reports": [
			{"report": "sales", "start": {"filters": {"state": "paid", "created_at": {"within": "last_30_days"}, "total": {"gte": 1.5}}}}, "orders"]}`)))
		b.Ask(`document.querySelectorAll("details").forEach((d) => d.open = true)`)
		b.Check("in-" + language)
	}
}
