package pace

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"slices"
	"time"
)

const (
	lookEvery  = 160 * time.Millisecond // besides the naps
	rulesEvery = time.Second
	// restEvery is how often it looks between exports, so that the next one knows its company from its start.
	restEvery = 2 * time.Second

	// Slowest is the share of one connection's speed that an attempt has under slow_when.
	Slowest = 0.15
)

// Rules are the DBA's settings, and how many daemons go by them.
type Rules struct {
	Pace               bool
	SlowWhen           string // empty: never
	SmallRows, Daemons int64
}

// Source is the server that a Governor looks at.
type Source interface {
	Rules(context.Context) (Rules, error)
	Census(context.Context) (Census, error)
	// Nap has a backend take short naps, and counts those after which it had to wait for a processor.
	Nap(context.Context) (naps, late int, _ error)
	// Holds runs a query that returns a boolean.
	Holds(ctx context.Context, query string) (bool, error)
}

// Census is what any login can see of a server.
type Census struct {
	At                  time.Time
	Commits, OwnCommits int64    // ever: of all its databases, and about how many of this daemon's
	Open                []string // the virtual ids of the open transactions that are not pgexport's
	Exports             int      // the open transactions of any daemon's exports
	Spare               int64    // connections that are free beside the server's last; below 0, those are in use
	Replica, Pooled     bool     // nobody can see a pooler's size
}

// watch is what a running Governor knows. Whatever it cannot find out is no reason to slow down.
type watch struct {
	*Governor
	source   Source
	parallel Parallel
	log      *slog.Logger

	controller        controller
	census            Census // the last that succeeded
	rules             Rules
	slow              bool
	askedAt, warnedAt time.Time
}

// Run looks at the source until ctx ends.
func (g *Governor) Run(ctx context.Context, source Source, parallel Parallel, log *slog.Logger) {
	w := &watch{Governor: g, source: source, parallel: parallel, log: log, census: Census{Spare: int64(parallel.Most)}}
	close(g.verdict.Swap(unhindered(0, parallel.Usual)).outdated)
	for mayNap := false; ctx.Err() == nil; {
		last := g.verdict.Load()
		w.look(ctx, last.attempts, mayNap)
		attempts := int(g.attempts.Load())
		w.ask(ctx, attempts)
		g.verdict.Store(w.decide(attempts))
		close(last.outdated)

		wait := lookEvery
		if attempts == 0 {
			wait = restEvery
		}
		select {
		case <-ctx.Done():
		case <-g.wake:
			mayNap = false // an attempt is waiting
		case <-time.After(wait):
			mayNap = true
		}
	}
}

func (w *watch) look(ctx context.Context, attempts int, mayNap bool) {
	var naps, late int
	var napErr error
	if mayNap {
		naps, late, napErr = w.source.Nap(ctx)
	}
	before, daemons := w.census, max(w.rules.Daemons, 1)
	now, err := w.source.Census(ctx)
	work := time.Duration(w.work.Swap(0))
	if err := cmp.Or(napErr, err); err != nil && attempts > 0 {
		w.warn(ctx, "cannot see the source's load, so exports are not paced", err)
	}
	if err == nil {
		slices.Sort(now.Open)
		w.census = now
	}
	w.spare.Store(int64(math.Floor(float64(w.census.Spare) / float64(daemons))))
	if before.At.IsZero() || !now.At.After(before.At) { // the look failed, or the clock has gone back
		w.controller = controller{allowance: leastAllowance}
		return
	}
	begun := slices.DeleteFunc(slices.Clone(now.Open), func(id string) bool { _, seen := slices.BinarySearch(before.Open, id); return seen })
	w.controller.step(now.At, tally{
		span: now.At.Sub(before.At), looks: 1, begun: float64(len(begun)), exports: float64(now.Exports),
		commits: float64(max(now.Commits-before.Commits, 0) - daemons*(now.OwnCommits-before.OwnCommits)), // they are much alike
		naps:    float64(naps), late: float64(late), work: work,
	}, attempts)
}

// ask reads the rules, and while there are exports to slow, runs slow_when.
func (w *watch) ask(ctx context.Context, attempts int) {
	if time.Since(w.askedAt) < rulesEvery {
		return
	}
	if rules, err := w.source.Rules(ctx); err == nil { // the other loops report an outage
		w.rules = rules
	}
	if w.slow = false; attempts == 0 {
		return
	}
	var err error
	if w.askedAt = time.Now(); w.rules.SlowWhen != "" {
		if w.slow, err = w.source.Holds(ctx, w.rules.SlowWhen); err != nil {
			w.warn(ctx, "slow_when failed, and counts as false", err)
		}
	}
}

func (w *watch) decide(attempts int) *verdict {
	c, n := &w.controller, float64(max(attempts, 1))
	v, earned := unhindered(attempts, w.parallel.Usual), min(int(math.Ceil(c.allowance/n)), w.parallel.Most)
	v.smallRows = w.rules.SmallRows
	if w.census.Pooled {
		earned = min(earned, w.parallel.Usual)
	}
	switch {
	case !c.company || !w.rules.Pace:
		v.connections = max(earned, w.parallel.Usual)
	case c.inTrial:
		v.ceiling, v.connections = leastAllowance/10, earned
	default:
		v.allowance, v.connections = c.allowance, earned
	}
	if w.slow {
		v.ceiling, v.connections = min(v.ceiling, Slowest*n), 1
	}
	return v
}

func (w *watch) warn(ctx context.Context, message string, err error) {
	if time.Since(w.warnedAt) > 10*time.Minute && ctx.Err() == nil {
		w.log.Warn(message, "error", err)
		w.warnedAt = time.Now()
	}
}
