package pace

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Parallel is how many connections a large attempt may read on: Usual at once if nobody else is using
// the source, and up to Most while each makes it quicker and the source has time to spare.
type Parallel struct{ Usual, Most int }

// Auto stops about where one goroutine could write the rows no faster.
var Auto = Parallel{Usual: 2, Most: 8}

// Governor is what one daemon's exports from one source share.
type Governor struct {
	verdict       atomic.Pointer[verdict]
	wake          chan struct{}
	turns, starts *rate.Limiter
	attempts      atomic.Int64 // the large ones
	work          atomic.Int64 // a tally's, since the last look
	spare         atomic.Int64 // this daemon's share of Census.Spare, less what it has taken since
}

// verdict is what the attempts may do until the next look.
type verdict struct {
	allowance, ceiling           float64 // only the ceiling overrides an attempt's floor
	attempts, connections, usual int     // how many it is for, and what each may read on
	smallRows                    int64
	outdated                     chan struct{}
}

func unhindered(attempts, connections int) *verdict {
	return &verdict{math.Inf(1), math.Inf(1), attempts, connections, connections, 0, make(chan struct{})}
}

// NewGovernor returns a Governor that hinders nothing unless it is Run.
func NewGovernor() *Governor {
	g := &Governor{wake: make(chan struct{}, 1), turns: rate.NewLimiter(rate.Every(turn), 2), starts: rate.NewLimiter(rate.Every(sampleTime), 1)}
	g.verdict.Store(unhindered(1, math.MaxInt))
	g.spare.Store(math.MaxInt64)
	return g
}

// join counts one more attempt, and waits a moment for a Governor that was resting.
func (g *Governor) join(ctx context.Context) {
	if g.attempts.Add(1) == 1 {
		select {
		case g.wake <- struct{}{}:
		default:
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	g.await(ctx, func(v *verdict) bool { return v.attempts > 0 })
}

// await reports whether a verdict met the condition before ctx ended.
func (g *Governor) await(ctx context.Context, condition func(*verdict) bool) bool {
	for v := g.verdict.Load(); ctx.Err() == nil && !condition(v); v = g.verdict.Load() {
		select {
		case <-v.outdated:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
