package pace

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	lookEvery  = 200 * time.Millisecond
	rulesEvery = time.Second

	// restEvery is how often sessions are counted between exports, so that the next one knows from
	// its start whether it has company.
	restEvery = 3 * time.Second

	// turnEvery keeps slowed attempts from starting at once. Each runs free at first, until it knows
	// its speed and its backend has filled the sockets.
	turnEvery = 300 * time.Millisecond

	// linger keeps what has been learned from one export to the next.
	linger = 3 * time.Second
)

// Rules are the DBA's settings.
type Rules struct {
	Pace      bool
	SlowWhen  string // empty: never
	SmallRows int64
}

// Source is the server that a Governor looks at.
type Source interface {
	Census(context.Context) (Census, error)
	// Lateness is how long a backend that wakes up now may wait for a processor.
	Lateness(context.Context) (time.Duration, error)
	// Holds runs a query that returns a boolean.
	Holds(ctx context.Context, query string) (bool, error)
}

// Governor decides the pace of one daemon's exports from one source. It watches the source closely
// only while a large export is being read.
type Governor struct {
	source Source
	rules  func(context.Context) (Rules, error)
	log    *slog.Logger

	verdict atomic.Pointer[verdict]
	wanted  chan chan struct{} // starts a watch, and brings its looked

	mu       sync.Mutex
	users    int
	lastUsed time.Time
	looked   chan struct{} // closed after the watch's first look; nil between watches
	nextTurn time.Time
}

type verdict struct {
	share     float64
	smallRows int64
}

// NewGovernor returns a Governor that slows nothing until it is Run.
func NewGovernor(source Source, rules func(context.Context) (Rules, error), log *slog.Logger) *Governor {
	g := &Governor{source: source, rules: rules, log: log, wanted: make(chan chan struct{}, 1)}
	g.verdict.Store(&verdict{share: 1})
	return g
}

// Run looks at the source until ctx ends.
func (g *Governor) Run(ctx context.Context) {
	w := &watch{Governor: g, controller: newController()}
	for ctx.Err() == nil {
		w.rest(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(restEvery):
		case looked := <-g.wanted:
			w.begin(ctx)
			close(looked)
			for sleep(ctx, lookEvery); ctx.Err() == nil && !g.retire(); sleep(ctx, lookEvery) {
				w.decide(ctx)
			}
		}
	}
}

// join keeps the Governor watching until leave. The channel is closed once it has a verdict.
func (g *Governor) join() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.users++; g.looked == nil {
		g.looked = make(chan struct{})
		g.wanted <- g.looked
	}
	return g.looked
}

func (g *Governor) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.users--
	g.lastUsed = time.Now()
}

// retire reports whether the watch is over.
func (g *Governor) retire() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.users > 0 || time.Since(g.lastUsed) < linger {
		return false
	}
	g.looked = nil
	g.verdict.Store(&verdict{share: 1, smallRows: g.verdict.Load().smallRows})
	return true
}

// attempts counts the large ones.
func (g *Governor) attempts() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.users
}

// takeTurn returns when a slowed attempt may start.
func (g *Governor) takeTurn(now time.Time) time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	turn := now
	if g.nextTurn.After(now) {
		turn = g.nextTurn
	}
	g.nextTurn = turn.Add(turnEvery)
	return turn
}

// sleep returns early if ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
