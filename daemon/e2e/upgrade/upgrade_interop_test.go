//go:build interop

package upgrade

import (
	"bytes"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql"
	"pgexport/sql/pgtest"
)

// releasedCommit is the last release, whose daemon must work on this schema.
const releasedCommit = "4ade60c"

// buildReleased returns what makes a site start that release in place of this build.
func buildReleased(t *testing.T) func(*exec.Cmd) {
	dir := t.TempDir()
	run := func(in string, program string, args ...string) {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = in
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("this test builds %s from the repository's history, which a shallow clone lacks: %s: %v\n%s", releasedCommit, program, err, output)
		}
	}
	run(rig.Root, pgtest.Program(t, "git"), "archive", "--output", filepath.Join(dir, "source.tar"), releasedCommit)
	run(dir, "tar", "-xf", "source.tar")
	run(dir, "go", "build", "-buildvcs=false", "-o", "released", "./daemon/cmd/pgexport")
	return func(cmd *exec.Cmd) { cmd.Path = filepath.Join(dir, "released") }
}

func TestInteropReleasedDaemon(t *testing.T) {
	t.Parallel()
	released := buildReleased(t)
	serveReleased := func(s *rig.Site, flags ...string) *rig.Process {
		old := *s
		old.Confine = released
		return old.Serve(flags...)
	}
	migrateReleased := func(t *testing.T, db *pgtest.DB) {
		migrate := rig.NewShell(t, db).Prepare("migrate")
		released(migrate.Cmd)
		migrate.Start().Want(0)
	}

	t.Run("in a rolling upgrade", func(t *testing.T) {
		t.Parallel()
		db := pgtest.Empty(t)
		migrateReleased(t, db)
		s := rig.NewSiteOn(t, db)
		s.LoadFeed(3000)
		gate := s.GatedOrders(2000)
		old := serveReleased(s, "--workers", "1")
		doneBy := func(daemon *rig.Process, id string) rig.Job {
			t.Helper()
			j := s.WaitFor(id, "done")
			if j.Worker != daemon.Worker || j.Attempts != 1 {
				t.Errorf("%s did the job in %d attempts, and %s should have in one: %s", j.Worker, j.Attempts, daemon.Worker, s.Events(id))
			}
			return j
		}
		const plain = `{"report": "orders", "tenant_id": "42", "filters": {"email": {"contains": "1"}}, "order_by": ["total desc"]}`
		before := s.File(doneBy(old, s.Insert(plain)))

		underWay := s.Insert(rig.GatedRequest)
		gate.WaitFor(1)
		rig.NewShell(t, db).Start("migrate").Want(0)
		migrateReleased(t, db) // which leaves a newer schema alone
		if !pgtest.Value[bool](t, db, "SELECT version = $1 AND max_filter_cost IS NULL FROM pgexport.schema_version(), pgexport.export_settings", sql.Version()) {
			t.Fatal("the schema is not this build's, or has gained a limit")
		}
		gate.Open()
		s.WantCopyOf("SELECT * FROM gated ORDER BY id", s.File(doneBy(old, underWay)))

		// The second is plain when it is inserted, and its report is edited before it is due.
		s.AddReport("orders", `{"name": "edited", "key_columns": ["id"]}`)
		db.Exec(t, "INSERT INTO pgexport.export_reports (name, source, changed_column) VALUES ('changes', 'orders', 'xmin')")
		newer := []string{
			s.Insert(`{"report": "all_orders", "options": {"locale": "de"}, "max_attempts": 1}`),
			s.Insert(`{"report": "edited", "run_at": "2999-01-01", "max_attempts": 1}`),
			s.Insert(`{"report": "changes", "max_attempts": 1}`),
		}
		db.Exec(t, `UPDATE pgexport.export_reports SET options = '{"locale": "de"}' WHERE name = 'edited'`)
		db.Exec(t, "UPDATE pgexport.export_jobs SET run_at = created_at WHERE report = 'edited'")

		after := doneBy(old, s.Insert(plain))
		if file, _ := rig.Fetch(t, s.Link(old, after.ID), http.StatusOK); !bytes.Equal(file, before) {
			t.Error("the same request gives another file on the new schema")
		}
		for _, format := range []string{"xlsx", "jsonl", "parquet"} {
			doneBy(old, s.Insert(`{"report": "all_orders", "format": "`+format+`"}`))
		}
		db.Exec(t, "INSERT INTO pgexport.export_schedules (name, cron, job, next_run_at) VALUES ('leap', '0 0 29 2 *', $1, now())", rig.FeedJob)
		rig.WaitUntilTrue(t, db, "SELECT EXISTS (SELECT FROM pgexport.export_jobs WHERE sequence = 1 AND rows_done = 3000)")
		s.App.Exec(t, "SELECT pgexport.discard($1)", after.ID)
		s.WaitUntilTidy()
		for _, id := range newer {
			reason := pgtest.Value[string](t, s.App, "SELECT coalesce(pgexport.waiting_for($1), '')", id)
			if reason != "newer_daemon" || s.Events(id) != "queued" {
				t.Errorf("a job with a new feature waits for %q, after: %s", reason, s.Events(id))
			}
		}

		current := s.Serve("--workers", "1")
		for _, id := range newer {
			doneBy(current, id)
		}
		s.Set("small_rows = 0")
		gate.Shut()
		one, other := s.Insert(rig.GatedRequest), s.Insert(rig.GatedRequest)
		gate.WaitFor(2)
		gate.Open()
		if a, b := s.WaitFor(one, "done"), s.WaitFor(other, "done"); a.Worker == b.Worker || a.FileSHA256 != b.FileSHA256 {
			t.Errorf("side by side, the two releases gave %+v and %+v", a, b)
		}
		old.Stop()
		if strings.Contains(old.Log(), "failed") {
			t.Error("the released daemon logged a failure")
		}
	})

	t.Run("whose settings were never changed", func(t *testing.T) {
		t.Parallel()
		db := pgtest.Empty(t)
		migrateReleased(t, db)
		before := pgtest.Value[string](t, db, "SELECT to_jsonb(s)::text FROM pgexport.export_settings s")
		rig.NewShell(t, db).Start("migrate").Want(0)
		if !pgtest.Value[bool](t, db, "SELECT to_jsonb(s) @> $1 AND max_filter_cost IS NULL FROM pgexport.export_settings s", before) {
			t.Error("the upgrade changed a setting, or added a limit")
		}
	})

	t.Run("on a restore that no newer daemon has seen", func(t *testing.T) {
		t.Parallel()
		db := pgtest.Empty(t)
		rig.NewShell(t, db).Start("migrate").Want(0)
		s := rig.NewSiteOn(t, db)
		s.Confine = released
		original, daemon := newEstate(s)
		daemon.Stop()
		restored := original.on(original.Backup()())
		restored.comeDue()
		restored.Serve()
		restored.wantAllToGoOn()
	})

	t.Run("on a copy", func(t *testing.T) {
		t.Parallel()
		original, _ := newEstate(rig.NewSite(t))
		staging := original.on(original.Backup()())
		staging.comeDue()
		serveReleased(staging.Site)
		staging.WaitFor(staging.mailing, "done")
		staging.WaitFor(staging.done, "expired")
		staging.wantOnlyItsOwnToGoOn("own")
	})
}

// It goes from the oldest supported version to the one under test.
func TestInteropPgUpgradeGoesOnByItself(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServerOf(t, "15")
	e, daemon := newEstate(rig.NewSiteOn(t, server.New(t)), quickWatch)
	daemon.Stop()
	e.MoveTo(server.Upgrade(t))
	t.Log("upgraded to", pgtest.Value[string](t, e.DBA, "SHOW server_version"))

	e.comeDue()
	e.Serve(quickWatch).WaitForLog("goes on in its place")
	e.wantAllToGoOn()
}
