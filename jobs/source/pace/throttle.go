package pace

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Step is how many bytes a reader may take between two calls of Pass.
	Step = 32 << 10

	// SmallTime is how long a job may take before it has proved not to be small.
	SmallTime = 3 * time.Second

	// leastRate, in bytes a second, keeps the server from ever taking a paced reader for a dead one.
	leastRate = 64 << 10

	// catchUp is how much of the time that was lost to others a reader may make good.
	catchUp = 30 * time.Millisecond

	// firstLook is how long Busy waits for a Governor that has only just begun to watch.
	firstLook = 100 * time.Millisecond

	// An attempt gives up its extra connections at the one share, and takes them back at the other.
	busyShare, calmShare = 0.5, 0.75
)

// Throttle paces one attempt, on all its connections. A nil Throttle never slows anything.
type Throttle struct {
	governor *Governor
	began    time.Time
	limit    time.Duration
	pausing  func() (end func())

	join   sync.Once
	looked <-chan struct{} // nil unless it has joined the governor

	expected atomic.Int64              // rows
	partRisk atomic.Pointer[time.Time] // from when the current part is at risk
	started  atomic.Bool
	atRisk   atomic.Bool
	small    atomic.Bool
	slowed   atomic.Bool

	mu    sync.Mutex // held through a pause, which so stops every connection
	rows  int64
	meter meter
	due   time.Time // when the bytes so far are paid for
}

// NewThrottle starts pacing an attempt that must end within limit (0: never). It calls pausing at
// the start of each pause. The caller closes it.
func (g *Governor) NewThrottle(limit time.Duration, pausing func() (end func())) *Throttle {
	return &Throttle{governor: g, began: time.Now(), limit: limit, pausing: pausing, meter: newMeter()}
}

// Close lets the Governor rest.
func (t *Throttle) Close() {
	if t == nil {
		return
	}
	if t.join.Do(func() {}); t.looked != nil {
		t.governor.leave()
	}
}

func (t *Throttle) watch() { t.join.Do(func() { t.looked = t.governor.join() }) }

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

// Share is the share of its full speed that the attempt may have now.
func (t *Throttle) Share() float64 {
	if t == nil || t.small.Load() {
		return 1
	}
	return t.shareIfLarge()
}

func (t *Throttle) shareIfLarge() float64 {
	if from := t.partRisk.Load(); t.atRisk.Load() || from != nil && time.Now().After(*from) {
		return 1
	}
	return t.governor.verdict.Load().share
}

// Slowed reports whether the attempt has ever paused, or gone without a connection.
func (t *Throttle) Slowed() bool { return t != nil && t.slowed.Load() }

// Busy reports whether the attempt should read on one connection.
func (t *Throttle) Busy(ctx context.Context) bool {
	if t == nil {
		return false
	}
	t.watch()
	select {
	case <-t.looked:
	case <-ctx.Done():
	case <-time.After(firstLook):
	}
	busy := t.shareIfLarge() <= busyShare
	if busy {
		t.slowed.Store(true)
	}
	return busy
}

// AwaitCalm returns true once the attempt may read on more connections, and false if ctx ends first.
func (t *Throttle) AwaitCalm(ctx context.Context) bool {
	if t.Busy(ctx) {
		for ctx.Err() == nil && t.shareIfLarge() < calmShare {
			sleep(ctx, lookEvery)
		}
	}
	return ctx.Err() == nil
}

// Start comes before each COPY. While the source is busy, a large attempt's first waits for its turn.
func (t *Throttle) Start(ctx context.Context) {
	if t == nil || t.started.Swap(true) || t.expected.Load() <= t.governor.verdict.Load().smallRows || !t.Busy(ctx) {
		return
	}
	defer t.pausing()()
	sleep(ctx, time.Until(t.governor.takeTurn(time.Now())))
}

// Pass counts rows that have been read, and pauses for as long as they came too soon.
func (t *Throttle) Pass(ctx context.Context, rows, bytes int) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	t.rows += int64(rows)
	share := t.shareAt(now)
	if !t.small.Load() {
		t.watch()
	}

	switch n := t.governor.attempts(); {
	case t.shareIfLarge() == 1:
		t.meter.note(now, rows, bytes, n, false)
		t.due = now
	case share == 1 || !t.meter.knowsSpeed(now): // the others are paced, so it has the source to itself
		t.meter.note(now, rows, bytes, 1, true)
		t.due = now
	default:
		t.meter.interrupt()
		if earliest := now.Add(-catchUp); t.due.Before(earliest) {
			t.due = earliest
		}
		t.due = t.due.Add(seconds(float64(bytes) / max(share*t.meter.fullSpeed(n), leastRate)))
		t.pause(ctx, now)
	}
}

// pause returns when the attempt is due, or need no longer be slowed.
func (t *Throttle) pause(ctx context.Context, now time.Time) {
	if !t.due.After(now) {
		return
	}
	t.slowed.Store(true)
	defer t.pausing()()
	for ; ctx.Err() == nil && t.due.After(now) && t.shareAt(now) < 1; now = time.Now() {
		sleep(ctx, min(t.due.Sub(now), lookEvery))
	}
}

// shareAt is Share, after deciding whether the attempt is still small, or by now at risk.
func (t *Throttle) shareAt(now time.Time) float64 {
	spent := now.Sub(t.began)
	t.small.Store(t.rows <= t.governor.verdict.Load().smallRows && spent < SmallTime)

	// The planner's count may be far too low, so half the time is kept in any case.
	needed := t.limit / 2
	if t.meter.rowRate.started {
		needed = max(needed, seconds(2*float64(t.expected.Load()-t.rows)/t.meter.rowRate.value))
	}
	if t.limit > 0 && spent+needed >= t.limit {
		t.atRisk.Store(true)
	}
	return t.Share()
}

func seconds(s float64) time.Duration {
	return time.Duration(max(0, min(s, 1e9)) * float64(time.Second))
}
