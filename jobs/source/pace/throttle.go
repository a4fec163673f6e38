package pace

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// SmallTime is how long a job may take before it has proved not to be small.
	SmallTime = 3 * time.Second

	// An attempt's floor is the allowance that gives it floorRate, in bytes a second. A share of its
	// speed would not do: what it measures on a crowded server may be a quarter of the true one.
	floorRate    = 15e6
	highestFloor = 0.5
)

// Throttle paces one attempt, on all its connections. A nil Throttle never slows anything.
type Throttle struct {
	governor *Governor
	began    time.Time
	limit    time.Duration
	pausing  func() (end func())

	rows, expected atomic.Int64
	speed          atomic.Int64 // of one connection, in bytes a second; 0 until it is known
	work, paid     atomic.Int64 // nanoseconds of one connection at that speed
	pauses         atomic.Int64
	partRisk       atomic.Pointer[time.Time] // from when the current part is at risk

	joined, started, free, small, slowed atomic.Bool
}

// NewThrottle starts pacing an attempt that must end within limit (0: never). A free one is never
// slowed. It calls pausing at the start of each pause. The caller closes it.
func (g *Governor) NewThrottle(limit time.Duration, free bool, pausing func() (end func())) *Throttle {
	t := &Throttle{governor: g, began: time.Now(), limit: limit, pausing: pausing}
	t.free.Store(free)
	return t
}

// Close lets the Governor rest.
func (t *Throttle) Close() {
	if t != nil && t.joined.Load() {
		t.governor.attempts.Add(-1)
	}
}

func (t *Throttle) watch(ctx context.Context) {
	if !t.joined.Swap(true) {
		t.governor.join(ctx)
	}
}

// Expect says about how many rows the attempt will read.
func (t *Throttle) Expect(rows int64) {
	if t != nil {
		t.expected.Store(rows)
	}
}

// BeginPart says that what is read from now on has a limit of its own.
func (t *Throttle) BeginPart(limit time.Duration) {
	if t != nil {
		t.partRisk.Store(new(time.Now().Add(limit / 2)))
	}
}

func (t *Throttle) isFree() bool {
	from := t.partRisk.Load()
	return t.free.Load() || from != nil && time.Now().After(*from)
}

// Share is the share of one connection's full speed that the attempt may have now.
func (t *Throttle) Share() float64 {
	if t == nil || t.small.Load() || t.isFree() {
		return 1
	}
	return min(1, t.allowance()/float64(max(t.governor.verdict.Load().attempts, 1)))
}

func (t *Throttle) allowance() float64 {
	v, floor := t.governor.verdict.Load(), 0.0
	if speed := t.speed.Load(); speed > 0 {
		floor = min(floorRate/float64(speed), highestFloor)
	}
	return min(max(v.allowance, floor), v.ceiling)
}

// Slowed reports whether the attempt has ever paused, or gone without its usual connections.
func (t *Throttle) Slowed() bool { return t != nil && t.slowed.Load() }

// Allows reports whether the attempt may read on n connections. The first call may wait for a look
// at the source, so it is for large reads.
func (t *Throttle) Allows(ctx context.Context, n int) bool {
	if t == nil {
		return true
	}
	t.watch(ctx)
	usual := n <= t.governor.parallel.Usual
	allowed := n <= t.governor.verdict.Load().connections || usual && t.isFree()
	if usual && !allowed {
		t.slowed.Store(true)
	}
	return allowed
}

// AwaitConnection returns true once the attempt may open its nth connection, and false if ctx ends first.
func (t *Throttle) AwaitConnection(ctx context.Context, n int) bool {
	if t == nil {
		return ctx.Err() == nil
	}
	spare := &t.governor.spare
	return t.governor.await(ctx, func(*verdict) bool { return t.Allows(ctx, n) && spare.Load() > 0 && spare.Add(-1) >= 0 })
}

// MayKeep reports whether the attempt may go on with its nth connection. If not, it must close it.
func (t *Throttle) MayKeep(ctx context.Context, n int) bool {
	return t == nil || t.Allows(ctx, n) && (t.governor.spare.Load() >= 0 || t.governor.spare.Add(1) > 0)
}

// reconsider decides whether the attempt is still small, or by now at risk of its limit.
func (t *Throttle) reconsider() {
	spent, rows := time.Since(t.began), t.rows.Load()
	t.small.Store(rows <= t.governor.verdict.Load().smallRows && spent < SmallTime)

	// The planner's count may be far too low, so half the time is kept in any case.
	needed := 2 * float64(t.work.Load()) * float64(t.expected.Load()-rows) / float64(max(rows, 1))
	if left := t.limit - spent; t.limit > 0 && (left <= t.limit/2 || float64(left) <= needed) {
		t.free.Store(true)
	}
}
