package e2e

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

func (s *site) newCommitTrap() *commitTrap {
	s.t.Helper()
	database, err := url.Parse(s.exporter.URL)
	must(s.t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(s.t, err)
	s.t.Cleanup(func() { _ = listener.Close() })

	trap := &commitTrap{url: s.exporter.Via(s.t, listener.Addr().String()).URL}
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
	s := newSite(t)
	s.loadFeed(200)
	trap := s.newCommitTrap()
	p := s.serve("--database-url", trap.url)

	for i, committed := range []bool{true, false} {
		sprung := trap.arm(committed, func() {})
		j := s.waitFor(s.insert(fmt.Sprintf(`{"report": "feed", "filters": {"id": {"lte": %d}}}`, 100*(i+1))), "done")
		pgtest.Eventually(t, "the COMMIT was cut", sprung)
		if j.Attempts != i+1 {
			t.Errorf("with committed = %t, the job is %+v", committed, j)
		}
	}
	p.waitForMetric(`pgexport_rows_total{report="feed"}`, 200)
	if strings.Contains(p.log(), "no longer this worker's") {
		t.Error("the worker took its own COMMIT for a lost claim")
	}
	s.waitUntilTidy()
	s.wantSentOnce(200)
}

func TestFeedSendsEachRowOnceThroughCrashes(t *testing.T) {
	t.Parallel()
	testFeedThroughCrashes(t, 20_000, 4, "2s")
}

// testFeedThroughCrashes sends the rows of three tenants in rounds, each with a kill -9.
func testFeedThroughCrashes(t *testing.T, rows, rounds int, lease string) {
	s := newSite(t)
	s.loadFeed(rows)
	s.dba.Exec(t, `
		CREATE OR REPLACE VIEW unsent AS SELECT *, abs(id) % 3 AS branch FROM orders WHERE NOT exported;
		CREATE INDEX ON orders ((abs(id) % 3), id) WHERE NOT exported;
		ANALYZE orders`)
	s.setFeed("tenant_column = 'branch'")
	s.set("retry_backoff = '0'")
	gate := s.gatedMark()
	gate.open()
	trap := s.newCommitTrap()
	start := func() *process { return s.serve("--database-url", trap.url, "--lease", lease, "--workers", "2") }
	daemons := []*process{start(), start()}
	stopWriters := s.writeLate(3)

	send := func(upTo int) {
		s.app.Exec(t, `
			INSERT INTO pgexport.export_jobs (report, tenant_id, columns, filters, max_attempts)
			SELECT 'feed', n % 3, '{id,total,email}', $1, 100 FROM generate_series(1, 6) AS n`, fmt.Sprintf(`{"id": {"lte": %d}}`, upTo))
	}
	drain := func() {
		for left := 5; left >= 0; left-- {
			pgtest.Eventually(t, "another job has ended", func() bool {
				return pgtest.Value[int](t, s.app, "SELECT count(*) FROM pgexport.export_jobs WHERE finished_at IS NULL") <= left
			})
		}
	}
	// The daemon at a chosen moment may be either.
	killBoth := func() { daemons[0].kill(); daemons[1].kill() }

	random := rand.New(rand.NewPCG(7, uint64(rows)))
	for round, moment := range random.Perm(rounds) {
		upTo := rows * (round + 1) / rounds
		switch moment % 4 {
		case 0: // anywhere
			send(upTo)
			time.Sleep(time.Duration(random.Int64N(int64(100*time.Millisecond) + int64(rows/rounds)*int64(20*time.Microsecond))))
			daemons[random.IntN(2)].kill()
		case 1: // during the marks of all three tenants
			gate.shut()
			send(upTo)
			gate.waitFor(3)
			daemons[random.IntN(2)].kill()
			gate.open()
		default: // just before COMMIT, and just after
			sprung := trap.arm(moment%4 == 3, killBoth)
			send(upTo)
			pgtest.Eventually(t, "a job gets to its COMMIT", sprung)
		}
		for i, p := range daemons {
			if !p.alive() {
				daemons[i] = start()
			}
		}
		drain()
	}
	late := stopWriters()
	send(rows)
	drain()

	s.wantSentOnce(rows + late)
	if !pgtest.Value[bool](t, s.app, "SELECT bool_and(status = 'done') AND max(attempts) > 1 FROM pgexport.export_jobs") || late == 0 {
		t.Errorf("a job failed, or none was interrupted, or no row came late (%d did)", late)
	}
	s.waitUntilTidy()
}

// writeLate inserts orders below every id sent so far, in transactions that commit out of order.
// stop returns how many.
func (s *site) writeLate(writers int) (stop func() int) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var group errgroup.Group
	var written atomic.Int64
	for writer := range writers {
		group.Go(func() error {
			for ctx.Err() == nil {
				if _, err := s.dba.Pool.Exec(s.t.Context(), fmt.Sprintf(`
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
		must(s.t, group.Wait())
		return int(written.Load())
	}
}
