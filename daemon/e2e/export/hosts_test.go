package export

import (
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

// Aurora has these functions, and raises an error in each.
const imitateAurora = `
	DO $$
	DECLARE
		f record;
	BEGIN
		FOR f IN SELECT proname AS name, prorettype::regtype AS type, CASE WHEN proname ~ 'current' THEN '55000' ELSE '0A000' END AS state
		         FROM pg_proc WHERE proname ~ '^pg_(current_wal_.*lsn|last_wal_replay_lsn|last_xact_replay_timestamp)$' LOOP
			EXECUTE format('ALTER FUNCTION %I RENAME TO %I', f.name, 'real_' || f.name);
			EXECUTE format('CREATE FUNCTION pg_catalog.%I() RETURNS %s LANGUAGE plpgsql AS %L',
				f.name, f.type, format('BEGIN RAISE SQLSTATE %L; END', f.state));
		END LOOP;
	END $$`

func TestJobsRunWhereWALPositionsAreWithheld(t *testing.T) {
	t.Parallel()
	const revoke = "REVOKE EXECUTE ON FUNCTION pg_last_wal_replay_lsn, pg_last_xact_replay_timestamp"
	primary := pgtest.NewServer(t, "hot_standby_feedback=on")
	sites := map[string]*rig.Site{}
	for name, imitation := range map[string]string{
		"Aurora":             imitateAurora,
		"on the reader only": revoke + " FROM PUBLIC",
		"by privilege":       revoke + ", pg_current_wal_lsn, pg_current_wal_insert_lsn, pg_current_wal_flush_lsn FROM PUBLIC",
	} {
		s := rig.NewSiteOn(t, primary.New(t))
		s.DBA.Exec(t, "CREATE TABLE notes (id int PRIMARY KEY)")
		s.AddReport("notes", "{}")
		s.DBA.Super(t).Exec(t, imitation)
		sites[name] = s
	}
	replica := primary.Replica(t)

	for name, s := range sites {
		t.Run(name, func(t *testing.T) {
			s.T = t
			id := s.Insert(`{"report": "notes"}`)
			(&rig.Shell{T: t, Env: s.Environment()}).Start("serve", "--once").Want(0)
			s.WaitFor(id, "done")

			reader := s.Exporter.On(replica).URL
			s.Serve("--source-url", reader, "--http", "")
			s.Check(0, nil, "--source-url", reader, "--http", "")

			// What was saved before the request is in the file, however far behind the reader is.
			admin := s.DBA.Super(t).On(replica)
			admin.Exec(t, "SELECT pg_wal_replay_pause()")
			pgtest.Eventually(t, "replay pauses", func() bool {
				return pgtest.Value[string](t, admin, "SELECT pg_get_wal_replay_pause_state()") == "paused"
			})
			s.DBA.Exec(t, "INSERT INTO notes VALUES (1)")
			id = s.Insert(`{"report": "notes"}`)
			pgtest.Eventually(t, "the job waits for the reader, or ends", func() bool {
				return s.Job(id).Status == "done" || pgtest.Value[bool](t, admin, `
					SELECT count(*) > 0 FROM pg_stat_activity WHERE usename = $1 AND query LIKE '%pg_is_in_recovery() OR%'`, s.Exporter.User)
			})
			admin.Exec(t, "SELECT pg_wal_replay_resume()")
			if job := s.WaitFor(id, "done"); job.RowsDone != 1 || job.Attempts != 1 {
				t.Errorf("want one row at the first attempt, got %+v", job)
			}
		})
	}
}
