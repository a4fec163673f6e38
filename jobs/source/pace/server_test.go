package pace_test

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgexport/jobs/source/pace"
)

// A row is what one connection reads in rowTime when nothing holds it back: 150 MB a second.
const (
	rowTime  = 20 * time.Millisecond
	rowBytes = 3e6

	commitsPerCore = 5000
	lastSlots      = 20 // of maxSlots
	maxSlots       = 100
)

// conditions are a server and its application.
type conditions struct {
	cores  float64
	disk   float64 // how many connections it can feed; 0: all
	coarse bool    // its timer ticks so seldom that no nap shows a wait
	noise  float64 // the share of naps that are late in any case
	pooled bool
	clock  time.Duration // how far it is off

	load     float64 // the cores that the application wants
	wobble   float64 // by what share that changes from second to second
	waiting  int     // its transactions that each reading connection keeps waiting, as for a disk
	idle     int     // those that stay open
	sessions int

	rules    pace.Rules
	slowWhen bool
	broken   error
}

// server shares its cores evenly among all who want them, on a simulated clock. Like PostgreSQL, it
// publishes commits once a second.
type server struct {
	*testing.T
	ctx     context.Context
	running sync.WaitGroup

	mu sync.Mutex
	conditions
	random          *rand.Rand
	since           time.Time
	swing           float64
	exports, active int // connections: open, and at work
	published       int64
	looks           int
	totals
}

// totals only grow.
type totals struct {
	wanted, commits float64
	work, connected float64 // in seconds of one connection
	mostSlots       int
}

func simulate(t *testing.T, seed uint64, c conditions, test func(*server)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		s := &server{T: t, ctx: ctx, conditions: c, random: rand.New(rand.NewPCG(seed, 1)), since: time.Now(), swing: 1}
		defer s.running.Wait()
		defer stop()
		s.running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Second) {
				s.change(func() { s.published, s.swing = int64(s.commits), 1+s.wobble*(2*s.random.Float64()-1) })
			}
		})
		time.Sleep(time.Duration(seed * 7919 * uint64(time.Millisecond))) // trials go by the clock
		test(s)
	})
}

// change books the time so far, and then applies a change.
func (s *server) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	elapsed := time.Since(s.since).Seconds()
	wanted := s.load * s.swing * commitsPerCore * elapsed
	s.wanted, s.commits = s.wanted+wanted, s.commits+wanted/max(1, s.crowding())
	s.connected, s.since = s.connected+float64(s.exports)*elapsed, time.Now()
	apply()
}

func (s *server) crowding() float64 { return (s.load*s.swing + float64(s.active)) / s.cores }

func (s *server) Census(context.Context) (census pace.Census, err error) {
	time.Sleep(time.Millisecond)
	s.change(func() {
		if s.looks, err = s.looks+1, s.broken; err != nil {
			return
		}
		census = pace.Census{At: time.Now().Add(s.clock), Commits: s.published, Exports: s.exports, Pooled: s.pooled, Spare: int64(maxSlots - lastSlots - s.sessions - s.exports)}
		for i := range s.waiting * s.active {
			census.Open = append(census.Open, fmt.Sprint(i, "/", s.looks))
		}
		for i := range s.idle {
			census.Open = append(census.Open, fmt.Sprint(i, "/idle"))
		}
	})
	return census, err
}

// Nap is late one time in twenty when every core is busy, as on Linux, which favours a process that has slept.
func (s *server) Nap(context.Context) (naps, late int, _ error) {
	for range 4 {
		time.Sleep(9 * time.Millisecond)
		s.change(func() {
			allBusy := math.Pow(min(1, s.crowding()), math.Sqrt(2*s.cores+2)) // about Erlang's formula
			for range 8 {
				if naps++; !s.coarse && s.random.Float64() < s.noise+allBusy/20 {
					late++
				}
			}
		})
	}
	return naps, late, nil
}

func (s *server) Rules(context.Context) (rules pace.Rules, _ error) {
	s.change(func() { rules = s.rules })
	return rules, nil
}

func (s *server) Holds(context.Context, string) (holds bool, err error) {
	s.change(func() { holds, err = s.slowWhen && s.broken == nil, s.broken })
	return holds, err
}

// daemon returns the Governor of one that has been up for a while.
func (s *server) daemon(parallel pace.Parallel) *pace.Governor {
	s.change(func() { s.rules.Daemons++ })
	g := pace.NewGovernor()
	s.running.Go(func() { g.Run(s.ctx, s, parallel, slog.New(slog.DiscardHandler)) })
	time.Sleep(12_345 * time.Millisecond)
	return g
}

// export is an attempt. On one connection it is one COPY.
type export struct {
	*pace.Throttle
	server *server
}

func (s *server) export(g *pace.Governor, limit time.Duration) export {
	return export{g.NewThrottle(limit, false, func() func() { return func() {} }), s}
}

// read runs a COPY of that many rows.
func (e export) read(rows int) (took time.Duration) {
	s, began := e.server, time.Now()
	stream := e.Start(s.ctx)
	for range rows {
		var slowness float64
		s.change(func() {
			if s.active++; s.disk > 0 {
				slowness = float64(s.active) / s.disk
			}
			slowness = max(1, slowness, s.crowding())
		})
		time.Sleep(time.Duration(slowness * float64(rowTime)))
		s.change(func() { s.active, s.work = s.active-1, s.work+rowTime.Seconds() })
		stream.Row(s.ctx, rowBytes)
	}
	stream.End(s.ctx)
	return time.Since(began)
}

// keepExporting starts an attempt that never ends, and reads slices on as many connections as it may.
func (s *server) keepExporting(g *pace.Governor, parallel pace.Parallel) export {
	e := s.export(g, 0)
	e.Expect(1e9)
	readWhile := func(stay func() bool) {
		s.change(func() { s.exports++; s.mostSlots = max(s.mostSlots, s.sessions+s.exports) })
		for s.ctx.Err() == nil && stay() {
			e.read(1)
		}
		s.change(func() { s.exports-- })
	}
	s.running.Go(func() { readWhile(func() bool { return true }) })
	for n := 2; n <= parallel.Most; n++ {
		s.running.Go(func() {
			for e.AwaitConnection(s.ctx, n) {
				readWhile(func() bool { return e.MayKeep(s.ctx, n) })
			}
		})
	}
	return e
}

// fleet starts that many daemons, and then that many exports on each.
func (s *server) fleet(daemons, exports int, parallel pace.Parallel) {
	var governors []*pace.Governor
	for range daemons {
		governors = append(governors, s.daemon(parallel))
	}
	for i := range daemons * exports {
		s.keepExporting(governors[i%daemons], parallel)
	}
}

// outcome is how a stretch of time went.
type outcome struct {
	kept               float64 // the share of its commits that the application got
	speed, connections float64 // of all exports; one connection at full speed is 1
}

func (s *server) over(d time.Duration) outcome {
	var before, after totals
	s.change(func() { before = s.totals })
	time.Sleep(d)
	s.change(func() { after = s.totals })
	return outcome{
		kept:  (after.commits - before.commits) / (after.wanted - before.wanted),
		speed: (after.work - before.work) / d.Seconds(), connections: (after.connected - before.connected) / d.Seconds(),
	}
}

func (s *server) want(what string, got, least, most float64) {
	s.Helper()
	if s.Logf("%s: %s: %.3f", s.Name()[4:], what, got); !(got >= least && got <= most) {
		s.Errorf("%s is %.3f, want %.3f to %.3f", what, got, least, most)
	}
}
