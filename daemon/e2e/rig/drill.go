package rig

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"testing"

	"pgexport/sql/pgtest"
)

// ShortLease is for a daemon whose lease has to lapse. On a busy machine it may
// also lapse by itself, so such a test allows for more attempts than it causes.
const ShortLease = "--lease=4s"

// Requests for all the orders, with attempts to spare. One stops at the gate.
const (
	GatedRequest   = `{"report": "gated", "options": {"profile": "data"}, "max_attempts": 10}`
	UngatedRequest = `{"report": "all_orders", "options": {"profile": "data"}, "max_attempts": 10}`
)

// What only the server's replies to a claim and to a finish have, for CutAfterCommit.
const (
	ClaimReply  = ".segments"
	FinishReply = "\x00\x00\x00\x04done"
)

// Drill is a site where a fault is about to strike an export.
type Drill struct {
	*Site
	Gate *Gate
	Want []byte // the undisturbed file
}

func NewDrill(t testing.TB) *Drill {
	t.Helper()
	return NewDrillOn(t, pgtest.New(t))
}

func NewDrillOn(t testing.TB, db *pgtest.DB) *Drill {
	t.Helper()
	s := NewSiteOn(t, db)
	s.LoadOrders(6000)
	d := &Drill{Site: s, Gate: s.GatedOrders(5000)}
	d.Want = s.CopyOut("SELECT * FROM orders ORDER BY id")
	return d
}

// MidExport inserts a job, and returns once part of its file is on disk.
func (d *Drill) MidExport() (id string) {
	d.T.Helper()
	id = d.Insert(GatedRequest)
	d.Gate.WaitFor(1)
	pgtest.Eventually(d.T, "part of the file is written", func() bool {
		return slices.ContainsFunc(d.Stored(), func(path string) bool {
			info, err := os.Stat(path)
			return err == nil && info.Size() > 0 && info.Size() < int64(len(d.Want))
		})
	})
	return id
}

// ExpectFile waits until the job has the undisturbed file and a story that
// matches the pattern, and nothing else is left.
func (d *Drill) ExpectFile(id, story string) Job {
	d.T.Helper()
	j := d.WaitFor(id, "done")
	if !bytes.Equal(d.File(j), d.Want) {
		d.T.Error("the file differs from an undisturbed one")
	}
	d.ExpectStory(id, story)
	d.WaitUntilTidy()
	return j
}

// ExpectService checks that the daemon has outlived a fault: it runs a new job,
// knows itself to be well, and stops cleanly.
func (d *Drill) ExpectService(daemon *Process) {
	d.T.Helper()
	if j := d.ExpectFile(d.Insert(UngatedRequest), ".*done"); j.Worker != daemon.Worker {
		d.T.Errorf("%s ran the next job, not %s", j.Worker, daemon.Worker)
	}
	daemon.WaitForMetric("pgexport_database_up", 1)
	daemon.WaitForMetric("pgexport_listener_up", 1)
	daemon.WaitForMetric("pgexport_workers_busy", 0)
	daemon.Stop()
}

// Story tells from the audit trail how a job's attempts and then the job ended,
// as in "worker_lost shutdown done".
func (s *Site) Story(id string) string {
	s.T.Helper()
	return pgtest.Value[string](s.T, s.App, `
		SELECT coalesce(string_agg(coalesce(detail ->> 'status', detail ->> 'error_code', detail ->> 'reason'), ' ' ORDER BY id), '')
		FROM pgexport.export_events WHERE job_id = $1 AND kind IN ('attempt_failed', 'handed_back', 'finished')`, id)
}

func (s *Site) ExpectStory(id, pattern string) {
	s.T.Helper()
	if story := s.Story(id); !regexp.MustCompile("^(" + pattern + ")$").MatchString(story) {
		s.T.Errorf("the job's story is %q, want %q", story, pattern)
	}
}

func (s *Site) WaitForStory(id, pattern string) {
	s.T.Helper()
	story := regexp.MustCompile("^(" + pattern + ")$")
	pgtest.Eventually(s.T, "the job's story is "+pattern, func() bool { return story.MatchString(s.Story(id)) })
}

// WaitForHeartbeats returns when a running job's lease has been renewed n times,
// which also gives the daemon's other loops that many seconds.
func (s *Site) WaitForHeartbeats(id string, n int) {
	s.T.Helper()
	for range n {
		last := s.WaitFor(id, "running").HeartbeatAt
		pgtest.Eventually(s.T, "a heartbeat", func() bool { return s.Job(id).HeartbeatAt.After(last) })
	}
}
