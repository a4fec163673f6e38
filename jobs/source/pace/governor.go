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

// turn is a slowed attempt's time to run free, and so to find its full speed. Turns do not overlap,
// and are spaced so that exports which never outlast their first keep to the share all the same.
type turn struct {
	from    time.Time
	spacing float64 // how many times its length it keeps the next turn waiting
}

func (g *Governor) takeTurn(now time.Time, share float64) turn {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := turn{from: now, spacing: max(1, 1/(share*float64(max(g.users, 1))))}
	if g.nextTurn.After(now) {
		t.from = g.nextTurn
	}
	g.nextTurn = t.from.Add(seconds(t.spacing * measuring.Seconds()))
	return t
}

// endTurn gives back what is left of a turn.
func (g *Governor) endTurn(now time.Time, t turn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	left := max(0, min(measuring, measuring-now.Sub(t.from)))
	g.nextTurn = g.nextTurn.Add(-seconds(t.spacing * left.Seconds()))
}

// sleep returns early if ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
