package pace

import (
	"context"
	"math"
	"time"

	"golang.org/x/time/rate"
)

const (
	// step is how many bytes may be read between two chances to pause.
	step = 32 << 10

	// The attempts share the Governor's turns. Each turn pays for its length, times the allowance.
	turn = 10 * time.Millisecond

	// leastRate, in bytes a second, keeps the server from ever taking a paced reader for a dead one.
	leastRate = 64 << 10

	// An attempt learns its speed from about as much as a backend sends into its socket unasked, so
	// that costs the source nothing extra.
	sampleBytes = 2 << 20
	sampleTime  = 200 * time.Millisecond
	// headStart is how long rows may have waited for the first to be read. A longer silence is a sort.
	headStart = 20 * time.Millisecond
)

// Stream paces one COPY. While it pauses, the socket fills, and the backend waits.
type Stream struct {
	throttle           *Throttle
	pauses             int64 // the attempt's, before it
	from, passedAt     time.Time
	rows, bytes, total int // all but the last since passedAt
}

// Start comes before each COPY. Large attempts that are slowed start one after another.
func (t *Throttle) Start(ctx context.Context) *Stream {
	if t == nil {
		return &Stream{}
	}
	if !t.started.Swap(true) && t.expected.Load() > t.governor.verdict.Load().smallRows {
		if t.watch(ctx); t.Share() < 1 {
			t.pause(ctx, t.governor.starts)
		}
	}
	return &Stream{throttle: t, pauses: t.pauses.Load(), from: time.Now()}
}

// Row counts a row that has been read, and may pause.
func (s *Stream) Row(ctx context.Context, size int) {
	if s.passedAt.IsZero() {
		s.passedAt = time.Now()
		s.from = s.passedAt.Add(-min(s.passedAt.Sub(s.from), headStart))
	}
	if s.rows, s.bytes = s.rows+1, s.bytes+size; s.bytes >= step {
		s.pass(ctx, false)
	}
}

// End counts the last rows.
func (s *Stream) End(ctx context.Context) { s.pass(ctx, true) }

func (s *Stream) pass(ctx context.Context, last bool) {
	t, rows, bytes := s.throttle, s.rows, float64(s.bytes)
	if s.total, s.rows, s.bytes = s.total+s.bytes, 0, 0; t == nil || rows == 0 {
		return
	}
	now, speed := time.Now(), float64(t.speed.Load())

	// Rows that waited through a pause come faster than the source makes them. Other samples can only
	// be too low, so the best counts, until one shows that the rows have become much slower.
	if took := now.Sub(s.from); t.pauses.Load() == s.pauses && took > 0 && (s.total >= sampleBytes || took >= sampleTime || last && s.total >= sampleBytes/4) {
		sample := float64(s.total) / took.Seconds()
		speed = math.Ceil(min(max(speed, sample), 4*sample))
		t.speed.Store(int64(speed))
	}
	work := now.Sub(s.passedAt)
	if speed > 0 {
		work = seconds(bytes / speed)
	}
	t.rows.Add(int64(rows))
	t.work.Add(int64(work))
	t.governor.work.Add(int64(work))
	if t.reconsider(); t.small.Load() {
		t.paid.Store(t.work.Load())
	} else if t.watch(ctx); speed > 0 || last {
		t.pay(ctx, now.Add(seconds(max(bytes, step)/leastRate)))
	}
	s.passedAt = time.Now()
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

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
