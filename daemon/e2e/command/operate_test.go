package command

import (
	"fmt"
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestJobsCancelAndRetry(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(100)
	monitor := s.DBA.Role(t, "monitor")
	s.DBA.Exec(t, "SELECT pgexport.grant_access($1, 'monitor')", monitor.User)
	app, watcher := rig.NewShell(t, s.App), rig.NewShell(t, monitor)

	if got := watcher.Start("jobs", "--json").Want(0); got != "[]\n" {
		t.Errorf("no jobs are listed as %q", got)
	}
	first := s.Insert(`{"id": "aaaaaaaa-1111-4000-8000-000000000000", "report": "orders", "tenant_id": "42", "metadata": {"n": 12345678901234567890}}`)
	second := s.Insert(`{"id": "aaaaaaaa-2222-4000-8000-000000000000", "report": "all_orders"}`)

	watcher.Start("jobs").Want(0, "aaaaaaaa", "all_orders", "queued: no_daemon")
	watcher.Start("jobs", "AAAAAAAA-1").Want(0, first, "waiting_for", "queued")
	watcher.Start("jobs", first, "--json").Want(0, `"n": 12345678901234567890`, `"waiting_for": "no_daemon"`)
	watcher.Start("cancel", first).Want(3, "grant_access('"+monitor.User+"', 'app')")
	app.Start("cancel", "aaaaaaaa").Want(2, first, second)
	app.Start("cancel", first, "bbbbbbbb").Want(2, "there is no job bbbbbbbb")
	wantJobs(s, "queued queued")

	app.Start("cancel", first).Want(0, "is cancelled")
	for flags, want := range map[string][]string{
		"":                       {second, first},
		"--limit 1":              {second},
		"--status failed,queued": {second},
		"--tenant 42":            {first},
		"--report all_orders":    {second},
	} {
		var got []string
		for _, j := range rig.DecodeOutput[[]rig.Job](t, watcher.Start(strings.Fields("jobs --json "+flags)...).Want(0)) {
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
	got := rig.DecodeOutput[[]result](t, app.Start("retry", first, second, "--json").Want(4))
	if len(got) != 2 || got[0] != (result{first, "queued", true}) || got[1] != (result{second, "queued", false}) {
		t.Errorf("retry answered %+v", got)
	}
	s.App.Exec(t, "SELECT pgexport.erase('42')")
	app.Start("retry", first).Want(4, "was erased")
	app.Start("cancel", first).Want(4, "had ended")
}

func TestPauseAndResume(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(100)
	dba, app := rig.NewShell(t, s.DBA), rig.NewShell(t, s.App)

	dba.Start("pause", "").Want(2, "the reports are all_orders, orders")
	for _, args := range [][]string{{"pause"}, {"pause", "all_orders"}} {
		refused := app.Start(args...)
		refused.Want(3)
		s.DBA.Exec(t, refused.Await("GRANT .*;"))
		app.Start(args...).Want(0, "The queue is paused")
	}

	run := dba.Start("run", "all_orders", "-o", "all.csv")
	run.Await("waits for `pgexport resume`")
	rig.WaitUntilTrue(t, s.DBA, "SELECT EXISTS (SELECT FROM pgexport.export_jobs)") // the remark precedes the INSERT
	type pauses struct {
		Paused  bool
		Reports []string `json:"paused_reports"`
	}
	if got := fmt.Sprint(rig.DecodeOutput[pauses](t, dba.Start("resume", "--json").Want(0))); got != "{false [all_orders]}" {
		t.Errorf("resume answered %s", got)
	}
	wantJobs(s, "queued")
	dba.Start("resume", "all_orders").Want(0, "The queue is running")
	run.Want(0, "100 rows")
}
