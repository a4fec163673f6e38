package feed

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

// commitTrap is a proxy that can cut a connection at the COMMIT of a mark, which is the only
// COMMIT that a daemon sends by itself in the simple protocol.
type commitTrap struct {
	url  string
	next atomic.Pointer[commitCut]
}

type commitCut struct {
	committed bool   // the server gets the COMMIT, and only its reply is lost
	before    func() // runs before the daemon can notice
	done      chan struct{}
}

func newCommitTrap(s *rig.Site) *commitTrap {
	s.T.Helper()
	database, err := url.Parse(s.Exporter.URL)
	rig.Must(s.T, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(s.T, err)
	s.T.Cleanup(func() { _ = listener.Close() })

	trap := &commitTrap{url: s.Exporter.Via(s.T, listener.Addr().String()).URL}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go trap.relay(client, database.Host)
		}
	}()
	return trap
}

// arm cuts the next COMMIT, and returns a condition that holds once it has.
func (trap *commitTrap) arm(committed bool, before func()) (sprung func() bool) {
	cut := &commitCut{committed, before, make(chan struct{})}
	trap.next.Store(cut)
	return func() bool {
		select {
		case <-cut.done:
			return true
		default:
			return false
		}
	}
}

func (trap *commitTrap) relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()

	var muted atomic.Bool
	replied := make(chan struct{})
	go func() {
		defer close(replied)
		if forward(client, server, func([]byte) bool { return !muted.Load() }); !muted.Load() {
			_ = client.Close()
		}
	}()
	forward(server, client, func(message []byte) bool {
		if !bytes.Equal(message, []byte("Q\x00\x00\x00\x0bCOMMIT\x00")) {
			return true
		}
		cut := trap.next.Swap(nil)
		if cut == nil {
			return true
		}
		if muted.Store(true); cut.committed {
			_, _ = server.Write(message)
			<-replied
		}
		cut.before()
		close(cut.done)
		return false
	})
}

// forward copies until either side closes, or pass refuses what was read.
func forward(to io.Writer, from io.Reader, pass func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func TestFeedLooksUpAnUnansweredCommit(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadFeed(200)
	trap := newCommitTrap(s)
	p := s.Serve("--database-url", trap.url)

	for i, committed := range []bool{true, false} {
		sprung := trap.arm(committed, func() {})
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
	trap := newCommitTrap(s)
	start := func() *rig.Process { return s.Serve("--database-url", trap.url, "--lease", lease, "--workers", "2") }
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
			sprung := trap.arm(moment%4 == 3, killBoth)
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
