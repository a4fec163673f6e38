package e2e

import (
	"bytes"
	"context"
	"net/url"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"

	"pgexport/sql/pgtest"
)

// shortLease is for a daemon whose lease has to lapse. On a busy machine it may
// also lapse by itself, so such a test allows for more attempts than it causes.
const shortLease = "--lease=4s"

// Requests for all the orders, with attempts to spare. One stops at the gate.
const (
	gatedRequest   = `{"report": "gated", "options": {"profile": "data"}, "max_attempts": 10}`
	ungatedRequest = `{"report": "all_orders", "options": {"profile": "data"}, "max_attempts": 10}`
)

// drill is a site where a fault is about to strike an export.
type drill struct {
	*site
	gate *gate
	want []byte // the undisturbed file
}

func newDrill(t testing.TB) *drill {
	t.Helper()
	return newDrillOn(t, pgtest.New(t))
}

func newDrillOn(t testing.TB, db *pgtest.DB) *drill {
	t.Helper()
	s := newSiteOn(t, db)
	s.loadOrders(6000)
	d := &drill{site: s, gate: s.gatedOrders(5000)}
	d.want = s.copyOut("SELECT * FROM orders ORDER BY id")
	return d
}

// midExport inserts a job, and returns once part of its file is on disk.
func (d *drill) midExport() (id string) {
	d.t.Helper()
	id = d.insert(gatedRequest)
	d.gate.waitFor(1)
	pgtest.Eventually(d.t, "part of the file is written", func() bool {
		return slices.ContainsFunc(d.stored(), func(path string) bool {
			info, err := os.Stat(path)
			return err == nil && info.Size() > 0 && info.Size() < int64(len(d.want))
		})
	})
	return id
}

// expectFile waits until the job has the undisturbed file and a story that
// matches the pattern, and nothing else is left.
func (d *drill) expectFile(id, story string) job {
	d.t.Helper()
	j := d.waitFor(id, "done")
	if !bytes.Equal(d.file(j), d.want) {
		d.t.Error("the file differs from an undisturbed one")
	}
	d.expectStory(id, story)
	d.waitUntilTidy()
	return j
}

// expectService checks that the daemon has outlived a fault: it runs a new job,
// knows itself to be well, and stops cleanly.
func (d *drill) expectService(daemon *process) {
	d.t.Helper()
	if j := d.expectFile(d.insert(ungatedRequest), ".*done"); j.Worker != daemon.Worker {
		d.t.Errorf("%s ran the next job, not %s", j.Worker, daemon.Worker)
	}
	daemon.waitForMetric("pgexport_database_up", 1)
	daemon.waitForMetric("pgexport_listener_up", 1)
	daemon.waitForMetric("pgexport_workers_busy", 0)
	daemon.stop()
}

// copyOut returns what the profile data must give for a query.
func (s *site) copyOut(query string) []byte {
	s.t.Helper()
	return s.dba.Psql(s.t, "-c", "SET TimeZone = UTC", "-c", "COPY ("+query+") TO STDOUT (FORMAT csv, HEADER)")
}

// story tells from the audit trail how a job's attempts and then the job ended,
// as in "worker_lost shutdown done".
func (s *site) story(id string) string {
	s.t.Helper()
	return pgtest.Value[string](s.t, s.app, `
		SELECT coalesce(string_agg(coalesce(detail ->> 'status', detail ->> 'error_code', detail ->> 'reason'), ' ' ORDER BY id), '')
		FROM pgexport.export_events WHERE job_id = $1 AND kind IN ('attempt_failed', 'handed_back', 'finished')`, id)
}

func (s *site) expectStory(id, pattern string) {
	s.t.Helper()
	if story := s.story(id); !regexp.MustCompile("^(" + pattern + ")$").MatchString(story) {
		s.t.Errorf("the job's story is %q, want %q", story, pattern)
	}
}

func (s *site) waitForStory(id, pattern string) {
	s.t.Helper()
	story := regexp.MustCompile("^(" + pattern + ")$")
	pgtest.Eventually(s.t, "the job's story is "+pattern, func() bool { return story.MatchString(s.story(id)) })
}

// waitForHeartbeats returns when a running job's lease has been renewed n times,
// which also gives the daemon's other loops that many seconds.
func (s *site) waitForHeartbeats(id string, n int) {
	s.t.Helper()
	for range n {
		last := s.waitFor(id, "running").HeartbeatAt
		pgtest.Eventually(s.t, "a heartbeat", func() bool { return s.job(id).HeartbeatAt.After(last) })
	}
}

// waitUntilTrue returns when a query gives true.
func waitUntilTrue(t testing.TB, db *pgtest.DB, query string, args ...any) {
	t.Helper()
	pgtest.Eventually(t, query, func() bool { return pgtest.Value[bool](t, db, query, args...) })
}

// holdOpen runs a statement in a transaction that the caller ends.
func holdOpen(t testing.TB, db *pgtest.DB, sql string, args ...any) pgx.Tx {
	t.Helper()
	tx, err := db.Conn(t).Begin(t.Context())
	must(t, err)
	_, err = tx.Exec(t.Context(), sql, args...)
	must(t, err)
	return tx
}

// inBackground starts a statement that will wait for a lock. The function that
// it returns waits for the statement.
func inBackground(t testing.TB, db *pgtest.DB, sql string) (wait func()) {
	t.Helper()
	result := make(chan error, 1)
	go func(ctx context.Context) {
		_, err := db.Pool.Exec(ctx, sql)
		result <- err
	}(t.Context())
	return func() {
		t.Helper()
		pgtest.Eventually(t, sql, func() bool { return len(result) > 0 })
		must(t, <-result)
	}
}

func addressOf(t testing.TB, db *pgtest.DB) string {
	t.Helper()
	u, err := url.Parse(db.URL)
	must(t, err)
	return u.Host
}
