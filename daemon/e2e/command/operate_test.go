package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func decodeOutput[T any](t testing.TB, output string) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(output), &value))
	return value
}

func TestJobsCancelAndRetry(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(100)
	monitor := s.dba.Role(t, "monitor")
	s.dba.Exec(t, "SELECT pgexport.grant_access($1, 'monitor')", monitor.User)
	app, watcher := newShell(t, s.app), newShell(t, monitor)

	if got := watcher.start("jobs", "--json").want(0); got != "[]\n" {
		t.Errorf("no jobs are listed as %q", got)
	}
	first := s.insert(`{"id": "aaaaaaaa-1111-4000-8000-000000000000", "report": "orders", "tenant_id": "42", "metadata": {"n": 12345678901234567890}}`)
	second := s.insert(`{"id": "aaaaaaaa-2222-4000-8000-000000000000", "report": "all_orders"}`)

	watcher.start("jobs").want(0, "aaaaaaaa", "all_orders", "queued: no_daemon")
	watcher.start("jobs", "AAAAAAAA-1").want(0, first, "waiting_for", "queued")
	watcher.start("jobs", first, "--json").want(0, `"n": 12345678901234567890`, `"waiting_for": "no_daemon"`)
	watcher.start("cancel", first).want(3, "grant_access('"+monitor.User+"', 'app')")
	app.start("cancel", "aaaaaaaa").want(2, first, second)
	app.start("cancel", first, "bbbbbbbb").want(2, "there is no job bbbbbbbb")
	s.wantJobs("queued queued")

	app.start("cancel", first).want(0, "is cancelled")
	for flags, want := range map[string][]string{
		"":                       {second, first},
		"--limit 1":              {second},
		"--status failed,queued": {second},
		"--tenant 42":            {first},
		"--report all_orders":    {second},
	} {
		var got []string
		for _, j := range decodeOutput[[]job](t, watcher.start(strings.Fields("jobs --json "+flags)...).want(0)) {
			got = append(got, j.ID)
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("jobs %s lists %s, not %s", flags, got, want)
		}
	}

	type result struct {
		ID, Status string
		Changed    bool
	}
	got := decodeOutput[[]result](t, app.start("retry", first, second, "--json").want(4))
	if len(got) != 2 || got[0] != (result{first, "queued", true}) || got[1] != (result{second, "queued", false}) {
		t.Errorf("retry answered %+v", got)
	}
	s.app.Exec(t, "SELECT pgexport.erase('42')")
	app.start("retry", first).want(4, "was erased")
	app.start("cancel", first).want(4, "had ended")
}

func TestPauseAndResume(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(100)
	dba, app := newShell(t, s.dba), newShell(t, s.app)

	dba.start("pause", "").want(2, "the reports are all_orders, orders")
	for _, args := range [][]string{{"pause"}, {"pause", "all_orders"}} {
		refused := app.start(args...)
		refused.want(3)
		s.dba.Exec(t, refused.await("GRANT .*;"))
		app.start(args...).want(0, "The queue is paused")
	}

	run := dba.start("run", "all_orders", "-o", "all.csv")
	run.await("waits for `pgexport resume`")
	type pauses struct {
		Paused  bool
		Reports []string `json:"paused_reports"`
	}
	if got := fmt.Sprint(decodeOutput[pauses](t, dba.start("resume", "--json").want(0))); got != "{false [all_orders]}" {
		t.Errorf("resume answered %s", got)
	}
	s.wantJobs("queued")
	dba.start("resume", "all_orders").want(0, "The queue is running")
	run.want(0, "100 rows")
}
