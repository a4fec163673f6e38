package feed

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

// A mark's is the only COMMIT that a daemon sends by itself, so TrapCommit meets no other.
func TestFeedLooksUpAnUnansweredCommit(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadFeed(200)
	proxy := pgtest.NewProxy(t, s.Exporter)
	p := s.Serve("--database-url", proxy.URL)

	for i, committed := range []bool{true, false} {
		sprung := proxy.TrapCommit(committed, func() {})
		j := s.WaitFor(s.Insert(fmt.Sprintf(`{"report": "feed", "filters": {"id": {"lte": %d}}}`, 100*(i+1))), "done")
		pgtest.Eventually(t, "the COMMIT was cut", sprung)
		if j.Attempts != i+1 {
			t.Errorf("with committed = %t, the job is %+v", committed, j)
		}
	}
	p.WaitForMetric(`pgexport_rows_total{report="feed"}`, 200)
	if strings.Contains(p.Log(), "no longer this worker's") {
		t.Error("the worker took its own COMMIT for a lost claim")
	}
	s.WaitUntilTidy()
	wantSentOnce(s, 200)
}

func TestFeedSendsEachRowOnceThroughCrashes(t *testing.T) {
	t.Parallel()
	testFeedThroughCrashes(t, 20_000, 4, "2s")
}

// testFeedThroughCrashes sends the rows of three tenants in rounds, each with a kill -9.
func testFeedThroughCrashes(t *testing.T, rows, rounds int, lease string) {
	s := rig.NewSite(t)
	s.LoadFeed(rows)
	s.DBA.Exec(t, `
		CREATE OR REPLACE VIEW unsent AS SELECT *, abs(id) % 3 AS branch FROM orders WHERE NOT exported;
		CREATE INDEX ON orders ((abs(id) % 3), id) WHERE NOT exported;
		ANALYZE orders`)
	setFeed(s, "tenant_column = 'branch'")
	s.Set("retry_backoff = '0'")
	gate := gatedMark(s)
	gate.Open()
	proxy := pgtest.NewProxy(t, s.Exporter)
	start := func() *rig.Process { return s.Serve("--database-url", proxy.URL, "--lease", lease, "--workers", "2") }
	daemons := []*rig.Process{start(), start()}
	stopWriters := writeLate(s, 3)

	send := func(upTo int) {
		s.App.Exec(t, `
			INSERT INTO pgexport.export_jobs (report, tenant_id, columns, filters, max_attempts)
			SELECT 'feed', n % 3, '{id,total,email}', $1, 100 FROM generate_series(1, 6) AS n`, fmt.Sprintf(`{"id": {"lte": %d}}`, upTo))
	}
	drain := func() {
		for left := 5; left >= 0; left-- {
			pgtest.Eventually(t, "another job has ended", func() bool {
				return pgtest.Value[int](t, s.App, "SELECT count(*) FROM pgexport.export_jobs WHERE finished_at IS NULL") <= left
			})
		}
	}
	// The daemon at a chosen moment may be either.
	killBoth := func() { daemons[0].Kill(); daemons[1].Kill() }

	random := rand.New(rand.NewPCG(7, uint64(rows)))
	for round, moment := range random.Perm(rounds) {
		upTo := rows * (round + 1) / rounds
		switch moment % 4 {
		case 0: // anywhere
			send(upTo)
			time.Sleep(time.Duration(random.Int64N(int64(100*time.Millisecond) + int64(rows/rounds)*int64(20*time.Microsecond))))
			daemons[random.IntN(2)].Kill()
		case 1: // during the marks of all three tenants
			gate.Shut()
			send(upTo)
			gate.WaitFor(3)
			daemons[random.IntN(2)].Kill()
			gate.Open()
		default: // just before COMMIT, and just after
			sprung := proxy.TrapCommit(moment%4 == 3, killBoth)
			send(upTo)
			pgtest.Eventually(t, "a job gets to its COMMIT", sprung)
		}
		for i, p := range daemons {
			if !p.Alive() {
				daemons[i] = start()
			}
		}
		drain()
	}
	late := stopWriters()
	send(rows)
	drain()

	wantSentOnce(s, rows+late)
	if !pgtest.Value[bool](t, s.App, "SELECT bool_and(status = 'done') AND max(attempts) > 1 FROM pgexport.export_jobs") || late == 0 {
		t.Errorf("a job failed, or none was interrupted, or no row came late (%d did)", late)
	}
	s.WaitUntilTidy()
}

// writeLate inserts orders below every id sent so far, in transactions that commit out of order.
// stop returns how many.
func writeLate(s *rig.Site, writers int) (stop func() int) {
	ctx, cancel := context.WithCancel(s.T.Context())
	var group errgroup.Group
	var written atomic.Int64
	for writer := range writers {
		group.Go(func() error {
			for ctx.Err() == nil {
				if _, err := s.DBA.Pool.Exec(s.T.Context(), fmt.Sprintf(`
					INSERT INTO orders VALUES (-%d, 42, now(), 'new', 1, 'Late', 'late@example.com');
					SELECT pg_sleep(0.05 + 0.2 * %d)`, written.Add(1), writer)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return func() int {
		cancel()
		rig.Must(s.T, group.Wait())
		return int(written.Load())
	}
}
