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
	highestFloor = 0.4
)

// Throttle paces one attempt, on all its connections.
type Throttle struct {
	governor *Governor
	began    time.Time
	limit    time.Duration
	pausing  func() (end func())

	rows, expected, pauses atomic.Int64
	speed                  atomic.Int64 // of one connection, in bytes a second; 0 until it is known
	work, paid             atomic.Int64 // nanoseconds of one connection at that speed
	sampleDue, partAtRisk  atomic.Int64 // nanoseconds after it began; a part's is 0 if there is none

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
	if t.joined.Load() {
		t.governor.attempts.Add(-1)
	}
}

// verdict is for a large attempt. Its first call may wait for a look at the source.
func (t *Throttle) verdict(ctx context.Context) *verdict {
	if !t.joined.Swap(true) {
		t.governor.join(ctx)
	}
	return t.governor.verdict.Load()
}

func (t *Throttle) age() int64 { return int64(time.Since(t.began)) }

// Expect says about how many rows the attempt will read.
func (t *Throttle) Expect(rows int64) { t.expected.Store(rows) }

// BeginPart says that what is read from now on has a limit of its own.
func (t *Throttle) BeginPart(limit time.Duration) { t.partAtRisk.Store(t.age() + int64(limit/2)) }

func (t *Throttle) isFree() bool {
	from := t.partAtRisk.Load()
	return t.free.Load() || from > 0 && t.age() > from
}

// Share is the share of one connection's full speed that the attempt may have now.
func (t *Throttle) Share() float64 {
	if t.small.Load() || t.isFree() {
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

// Slowed reports whether the attempt has ever paused, or been refused its usual connections.
func (t *Throttle) Slowed() bool { return t.slowed.Load() }

// Busy reports whether others need the source so much that the attempt gets no more than one backend.
func (t *Throttle) Busy(ctx context.Context) bool {
	v := t.verdict(ctx)
	return min(v.allowance, v.ceiling) <= float64(v.attempts) && !t.isFree()
}

// Allows reports whether the attempt could open its nth connection now.
func (t *Throttle) Allows(ctx context.Context, n int) bool {
	return t.claims(ctx, n) && t.governor.spare.Load() > 0
}

func (t *Throttle) claims(ctx context.Context, n int) bool {
	v := t.verdict(ctx)
	granted := n <= v.connections || n <= v.usual && t.isFree()
	if n <= v.usual && !granted {
		t.slowed.Store(true)
	}
	return granted
}

// AwaitConnection returns true once the attempt may open its nth connection, and false if ctx ends first.
func (t *Throttle) AwaitConnection(ctx context.Context, n int) bool {
	return t.governor.await(ctx, func(*verdict) bool { return t.Allows(ctx, n) && t.governor.spare.Add(-1) >= 0 })
}

// MayKeep reports whether the attempt may go on with its nth connection. If not, it must close it.
func (t *Throttle) MayKeep(ctx context.Context, n int) bool {
	return t.claims(ctx, n) && (t.governor.spare.Load() >= 0 || t.governor.spare.Add(1) > 0)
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
