//go:build interop

package link

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"pgexport/daemon/internal/browsertest"
	"pgexport/daemon/internal/templates"
)

func TestInteropThePageFollowsAJobToItsDownload(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), browsertest.NewTab(t)
	console := chromedp.Console(b.Ctx)
	job := s.Add(t, `{"file_name": "Orders, März"}`)

	b.Do(chromedp.Navigate(job.Link(t) + "#from-a-mail"))
	b.Sees("Waiting for your export to start", "Orders, März.csv")
	b.Check("queued")

	job.Start(t).Set(t, "heartbeat_at = started_at + '65 s'")
	b.Sees("Preparing your export", "Time so far: 1:05", "works for 30 minutes")
	b.Lacks("Rows")
	b.Check("slow")
	job.Set(t, "rows_done = 20000, rows_estimated = 2000000, heartbeat_at = started_at + '3 s'")
	b.Sees("Preparing your export", "20,000", "About 5 min left")
	job.Set(t, "rows_done = 1240000, heartbeat_at = started_at + '19 s'")
	b.Sees("1,240,000", "About 12 s left")
	b.Announces("heading Preparing your export", "progressbar Export progress", "status ")
	b.Check("running")

	s.finish(t, job, []byte("the rows"))
	b.Saved("Orders, März.csv", "the rows")
	b.Sees("Your export is ready", "This link works until")
	b.Announces("link Download again")
	b.Check("done")
	must(t, os.Remove(filepath.Join(b.Downloads, "Orders, März.csv")))
	b.Do(chromedp.Click("a.button"))
	b.Saved("Orders, März.csv", "the rows")
	if events := job.Events(t, "downloaded"); len(events) != 2 {
		t.Errorf("the trail has %v, want two downloads", events)
	}

	// A breach of the content security policy would have been logged by now.
	_, err := chromedp.Run(b.Ctx, chromedp.Evaluate[bool]("console.log('end'), true"))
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
	s, b := newSite(t), browsertest.NewTab(t)
	job := s.Add(t, `{"file_name": "`+strings.Repeat("W", 120)+`"}`).Start(t)
	job.Set(t, "rows_done = 2500, rows_estimated = 10000, heartbeat_at = started_at + '10 s'")
	b.Do(chromedp.Navigate(job.Link(t)))
	b.Sees("About 30 s left")

	s.Exec(t, "ALTER TABLE pgexport.links RENAME TO away")
	b.Sees("Preparing your export", "Trying again")
	b.Lacks("s left")
	b.Check("offline")
	s.Exec(t, "ALTER TABLE pgexport.away RENAME TO links")

	job.Fail(t, "too_many_rows")
	b.Sees("Your export failed", "too_many_rows")
	b.Check("failed")
}

func TestInteropThePageWorksWithoutJavaScript(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), browsertest.NewTab(t).WithoutJavaScript()
	job := s.Add(t, `{"file_name": "plain"}`)
	link := job.Link(t)
	s.Exec(t, "ALTER TABLE pgexport.links RENAME TO away")
	b.Do(chromedp.Navigate(link + "#from-a-mail"))
	b.Sees("not available right now")
	s.Exec(t, "ALTER TABLE pgexport.away RENAME TO links")
	b.Sees("Waiting")

	job.Start(t).Set(t, "rows_done = 1000")
	b.Sees("Preparing", "1,000")
	s.finish(t, job, []byte("the rows"))
	b.Saved("plain.csv", "the rows")
	b.Sees("Your export is ready", "Download again", "This link works until")
	b.Check("no-script")
	if events := job.Events(t, "downloaded"); len(events) != 1 {
		t.Errorf("the trail has %v, want one download", events)
	}
}

func TestInteropAReloadJustBeforeTheEndDownloadsOnce(t *testing.T) {
	t.Parallel()
	s, b := newSite(t, func(l *Links) { l.Limits.Wait = time.Hour }), browsertest.NewTab(t)
	job := s.Add(t, `{"file_name": "once", "run_at": "2050-01-01"}`) // which no request waits for
	b.Do(chromedp.Navigate(job.Link(t)))
	job.Set(t, "run_at = now()").Start(t)
	b.Sees("Preparing")

	// A reload that waited for the file would leave the first page here, to fetch it again.
	b.Reload()
	s.finish(t, job, []byte("the rows"))
	b.Saved("once.csv", "the rows")
	b.Sees("Your export is ready")
	if events := job.Events(t, "downloaded"); len(events) != 1 {
		t.Errorf("the trail has %v, want one download", events)
	}
}

func TestInteropAPageOpenedDuringAnOutageGetsItsFile(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), browsertest.NewTab(t)
	link := s.done(t, `{"file_name": "late"}`, []byte("the rows")).Link(t)
	s.Exec(t, "ALTER TABLE pgexport.links RENAME TO away")
	b.Do(chromedp.Navigate(link + "#from-a-mail"))
	b.Sees("not available right now", "will keep trying")
	b.Check("unavailable")
	s.Exec(t, "ALTER TABLE pgexport.away RENAME TO links")
	b.Saved("late.csv", "the rows")
	b.Sees("Your export is ready")
}

func TestInteropAUserCancelsAndGoesBack(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), browsertest.NewTab(t)
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "The shop, from [%s]", r.Referer()) //nolint:gosec // plain text
	}))
	defer shop.Close()
	job := s.Add(t, `{"return_url": "`+shop.URL+`", "options": {"locale": "de"}, "run_at": "2050-03-01 23:00Z"}`)
	_, err := chromedp.Call(b.Ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Europe/Berlin"})
	must(t, err)
	b.Do(chromedp.Navigate(s.cancellingLink(t, job)))
	b.Sees("Geplanter Start: 2. März 2050", "00:00")
	b.Announces("button Export abbrechen", "link Zurück")
	b.Check("later")

	b.Do(chromedp.Click("form > button"))
	b.Sees("wurde abgebrochen")
	b.Check("cancelled")
	b.Do(chromedp.Click("a.button"))
	b.Sees("The shop, from []")
}

func TestInteropThePageFitsInEveryLanguage(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), browsertest.NewTab(t)
	for language := range strings.FieldsSeq("en de es fr pt ru vi ja zh") {
		job := s.Add(t, `{"return_url": "https://shop.example", "options": {"locale": "`+language+`"}}`).Start(t)
		job.Set(t, "rows_done = 1240000, rows_estimated = 2000000, heartbeat_at = started_at + '19 s'")
		b.Do(chromedp.Navigate(s.cancellingLink(t, job)))
		b.Check(language)
	}
}

func TestInteropTheFirstReleasesPageAndScriptEachWorkBesideTodays(t *testing.T) {
	t.Parallel()
	b := browsertest.NewTab(t)
	for _, name := range []string{"progress.html", "script.html"} {
		dir := t.TempDir()
		source, err := os.ReadFile("../../templates/testdata/released/" + name)
		must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, name), source, 0o600))) //nolint:gosec // the test's own names
		set, err := templates.Load(dir)
		must(t, err)
		s := newSite(t, func(l *Links) { l.Templates = set })
		job := s.Add(t, `{"file_name": "`+name+`"}`)
		b.Do(chromedp.Navigate(job.Link(t)))
		job.Start(t).Set(t, "rows_done = 2500, rows_estimated = 10000, heartbeat_at = started_at + '10 s'")
		b.Sees("Preparing your export", "Rows: 2,500", "About 30 s left")
		s.finish(t, job, []byte("the rows"))
		b.Saved(name+".csv", "the rows")
		b.Lacks("NaN")
	}
}

func TestInteropACancelWaitsForTheDatabaseAndTheDaemon(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for name, b := range map[string]*browsertest.Tab{"script": browsertest.NewTab(t), "plain": browsertest.NewTab(t).WithoutJavaScript()} {
		job := s.Add(t, `{"return_url": "https://shop.example", "options": {"locale": "de"}}`)
		b.Do(chromedp.Navigate(s.cancellingLink(t, job)))
		b.Until("location.search === '?progress' && document.readyState === 'complete'")
		s.Exec(t, "ALTER TABLE pgexport.links RENAME TO away")
		b.Offline(name == "script")
		b.Click("form > button")
		b.Sees("Wird abgebrochen", "Zurück")
		b.Check("cancelling-" + name)
		b.Offline(false)
		b.Reload()
		b.Sees("Wird abgebrochen", "Zurück")
		s.Exec(t, "ALTER TABLE pgexport.away RENAME TO links")
		b.Sees("wurde abgebrochen")
	}
}

func TestInteropAFinishedPageFetchesOnceAndThenExpires(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for name, b := range map[string]*browsertest.Tab{"script": browsertest.NewTab(t), "plain": browsertest.NewTab(t).WithoutJavaScript()} {
		job := s.Add(t, `{"file_name": "once"}`).Start(t)
		b.Do(chromedp.Navigate(job.Link(t)))
		b.Sees("Preparing")
		s.finish(t, job, []byte("the rows"))
		b.Saved("once.csv", "the rows")

		job.Set(t, "expires_at = clock_timestamp() + '4 s'")
		b.Reload()
		b.Sees("no longer available")
		if events := job.Events(t, "downloaded"); len(events) != 1 {
			t.Errorf("%s: the trail has %v, want one download", name, events)
		}
	}
}

func TestInteropACancelThatComesTooLateSaysSo(t *testing.T) {
	t.Parallel()
	s, b := newSite(t), browsertest.NewTab(t)
	job := s.Add(t, "{}").Start(t)
	b.Do(chromedp.Navigate(s.cancellingLink(t, job)))
	b.Sees("Preparing")
	b.Offline(true) // or the page would learn of the end first
	s.finish(t, job, []byte("the rows"))
	b.Click("form > button")
	b.Offline(false)
	b.Sees("had already finished", "Download")
	b.Check("late")
	if events := job.Events(t, "downloaded"); len(events) != 0 {
		t.Errorf("the trail has %v", events)
	}
}

func TestInteropCancelKeepsTheFocusAndBackLeadsToTheApplication(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<!doctype html><a href="%s">The shop</a>`, r.FormValue("link"))
	}))
	defer shop.Close()
	for _, b := range []*browsertest.Tab{browsertest.NewTab(t), browsertest.NewTab(t).WithoutJavaScript()} {
		job := s.Add(t, "{}")
		b.Do(chromedp.Navigate(shop.URL + "?link=" + s.cancellingLink(t, job)))
		b.Click("a")
		b.Until("location.search === '?progress' && document.readyState === 'complete'")
		b.TabTo("Cancel export")
		job.Start(t).Set(t, "rows_done = 1000")
		b.Sees("1,000") // so the page has been refreshed
		b.Press(kb.Enter)
		b.Sees("was cancelled")
		b.Ask("history.back()")
		b.Sees("The shop")
	}
}
