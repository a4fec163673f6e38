package pace

import (
	"context"
	"math"
	"time"

	"golang.org/x/time/rate"
)

const (
	stepBytes = 32 << 10 // between two chances to pause
	// The attempts share the Governor's turns. Each turn pays for its length, times the allowance.
	turn = 10 * time.Millisecond
	// leastRate, in bytes a second, keeps the server from ever taking a paced reader for a dead one.
	leastRate = 64 << 10

	// An attempt learns its speed from about as much as a backend sends into its socket unasked.
	sampleBytes = 2 << 20
	sampleTime  = 200 * time.Millisecond
	sampleEvery = 30 * time.Second
	// Rows that have waited in the socket come faster than the source makes them. They take drainTime to
	// go by after a pause. At a COPY's start they may have a headStart, and a longer silence is a sort.
	drainTime = 100 * time.Millisecond
	headStart = 20 * time.Millisecond
)

// Stream paces one COPY. While it pauses, the socket fills, and the backend waits.
type Stream struct {
	throttle    *Throttle
	passedAt    time.Time
	rows, bytes int // since then

	// Its sample, which any later pause spoils.
	from          time.Time
	total, pauses int64
}

// Start comes before each COPY. Large attempts that are slowed start one after another.
func (t *Throttle) Start(ctx context.Context) *Stream {
	if !t.started.Swap(true) && t.expected.Load() > t.governor.verdict.Load().smallRows && t.Busy(ctx) {
		t.pause(ctx, t.governor.starts)
	}
	return &Stream{throttle: t, pauses: t.pauses.Load(), from: time.Now()}
}

// Row counts a row that has been read, and may pause.
func (s *Stream) Row(ctx context.Context, size int) {
	if s.passedAt.IsZero() {
		s.passedAt = time.Now()
		s.from = s.passedAt.Add(-min(s.passedAt.Sub(s.from), headStart))
	}
	if s.rows, s.bytes = s.rows+1, s.bytes+size; s.bytes >= stepBytes {
		s.pass(ctx, false)
	}
}

// End counts the last rows.
func (s *Stream) End(ctx context.Context) {
	if s.rows > 0 || s.total > 0 {
		s.pass(ctx, true)
	}
}

func (s *Stream) pass(ctx context.Context, last bool) {
	t, now := s.throttle, time.Now()
	s.sample(now, last)
	work := float64(now.Sub(s.passedAt))
	if speed := t.speed.Load(); speed > 0 {
		work = float64(s.bytes) / float64(speed) * 1e9
	}
	t.rows.Add(int64(s.rows))
	t.work.Add(int64(work))
	t.governor.work.Add(int64(work))
	if t.reconsider(); t.small.Load() {
		t.paid.Store(t.work.Load())
	} else if t.verdict(ctx); last || t.age() < t.sampleDue.Load() {
		t.pay(ctx, now.Add(time.Duration(max(s.bytes, stepBytes))*time.Second/leastRate))
	}
	s.rows, s.bytes, s.passedAt = 0, 0, time.Now()
}

// sample learns the attempt's speed. A sample can only be too low, so the best counts, until one shows
// that the rows have become much slower.
func (s *Stream) sample(now time.Time, last bool) {
	t, pauses := s.throttle, s.throttle.pauses.Load()
	if pauses != s.pauses {
		s.from, s.total, s.pauses = now.Add(drainTime), 0, pauses
	}
	took := now.Sub(s.from)
	if took <= 0 {
		return
	}
	if s.total += int64(s.bytes); s.total >= sampleBytes || s.total > 0 && took >= sampleTime || last && s.total >= sampleBytes/4 {
		speed := float64(s.total) / took.Seconds()
		t.speed.Store(int64(math.Ceil(min(max(float64(t.speed.Load()), speed), 4*speed))))
		t.sampleDue.Store(t.age() + int64(sampleEvery))
	}
}

// pay takes turns until the work so far is paid for, or the attempt must not be slowed any longer.
func (t *Throttle) pay(ctx context.Context, until time.Time) {
	for ; t.paid.Load() < t.work.Load(); t.reconsider() {
		allowance := t.allowance()
		if math.IsInf(allowance, 1) || t.isFree() || ctx.Err() != nil || time.Now().After(until) {
			t.paid.Store(t.work.Load())
			return
		}
		t.pause(ctx, t.governor.turns)
		t.paid.Add(int64(allowance * float64(turn)))
	}
}

func (t *Throttle) pause(ctx context.Context, limiter *rate.Limiter) {
	if !limiter.Allow() {
		defer t.pausing()()
		t.slowed.Store(true)
		t.pauses.Add(1)
		_ = limiter.Wait(ctx) // the COPY reports that ctx has ended
	}
}
