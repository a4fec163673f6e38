package pace

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	lookEvery  = 200 * time.Millisecond
	rulesEvery = time.Second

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

// Governor decides the pace of one daemon's exports from one source. It looks at the source only
// while a large export is being read.
type Governor struct {
	ctx    context.Context
	source Source
	rules  func(context.Context) (Rules, error)
	log    *slog.Logger

	verdict atomic.Pointer[verdict]

	mu       sync.Mutex
	users    int
	lastUsed time.Time
	looked   chan struct{} // closed after the first look; nil while nobody watches
}

type verdict struct {
	share     float64
	smallRows int64
}

var fullSpeed = verdict{share: 1}

// NewGovernor returns a Governor that works until ctx ends.
func NewGovernor(ctx context.Context, source Source, rules func(context.Context) (Rules, error), log *slog.Logger) *Governor {
	g := &Governor{ctx: ctx, source: source, rules: rules, log: log}
	g.verdict.Store(&fullSpeed)
	return g
}

// join keeps the Governor watching until leave. The channel is closed once it has a verdict.
func (g *Governor) join() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.users++; g.looked == nil {
		g.looked = make(chan struct{})
		go g.watch(g.looked)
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
	if g.ctx.Err() == nil && (g.users > 0 || time.Since(g.lastUsed) < linger) {
		return false
	}
	g.looked = nil
	g.verdict.Store(&fullSpeed)
	return true
}

func (g *Governor) watch(looked chan<- struct{}) {
	w := watch{Governor: g}
	w.decide(g.ctx)
	close(looked)
	for sleep(g.ctx, lookEvery); !g.retire(); sleep(g.ctx, lookEvery) {
		w.decide(g.ctx)
	}
}

// watch is one stretch of looking. Whatever it cannot find out is no reason to slow down.
type watch struct {
	*Governor
	controller *controller

	current Rules
	rulesAt time.Time
	slow    bool

	warnedOfLook, warnedOfQuery bool
}

func (w *watch) decide(ctx context.Context) {
	if time.Since(w.rulesAt) >= rulesEvery {
		w.readRules(ctx)
	}
	v := verdict{share: 1, smallRows: w.current.SmallRows}
	if !w.current.Pace {
		w.controller = nil
	} else if err := w.look(ctx); err != nil {
		w.warn(&w.warnedOfLook, "cannot see the source's load, so exports are not paced", err)
	}
	if w.slow {
		v.share = Slowest
	} else if w.controller != nil {
		v.share = w.controller.share
	}
	w.verdict.Store(&v)
}

func (w *watch) readRules(ctx context.Context) {
	if rules, err := w.rules(ctx); err == nil { // the other loops report an outage
		w.current = rules
	}
	if w.slow = false; w.current.SlowWhen != "" {
		var err error
		if w.slow, err = w.source.Holds(ctx, w.current.SlowWhen); err != nil {
			w.warn(&w.warnedOfQuery, "slow_when failed, and counts as false", err)
		}
	}
	w.rulesAt = time.Now()
}

func (w *watch) look(ctx context.Context) error {
	if w.controller == nil {
		first, err := w.source.Census(ctx)
		if err != nil {
			return fmt.Errorf("count its sessions: %w", err)
		}
		w.controller = newController(first)
	}
	census, err := w.source.Census(ctx)
	if err != nil {
		w.controller = nil
		return fmt.Errorf("count its sessions: %w", err)
	}
	if !w.controller.inUse(time.Now(), census) {
		w.controller.alone()
		return nil
	}
	lateness, err := w.source.Lateness(ctx)
	if err != nil {
		w.controller = nil
		return fmt.Errorf("time its processors: %w", err)
	}
	w.controller.beside(lateness)
	return nil
}

// warn says each thing once in a watch.
func (w *watch) warn(said *bool, message string, err error) {
	if !*said && w.ctx.Err() == nil {
		w.log.Warn(message, "error", err)
	}
	*said = true
}

// sleep returns early if ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
