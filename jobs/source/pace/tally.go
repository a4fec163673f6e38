package pace

import (
	"math"
	"slices"
	"time"
)

const (
	// statsDelay is how long a busy backend keeps its count of commits to itself.
	statsDelay = time.Second
	recently   = 2 * statsDelay
	// remembered is how long one that has gone idle does.
	remembered = 10 * time.Second

	// busyCommits is how many commits a second, beyond the daemons' own, show that the source is in use.
	busyCommits = 20

	// tolerableLoss is the share of their commits that the others may lose.
	tolerableLoss = 0.1
)

// tally is what was seen of the source over a span of time.
type tally struct {
	span    time.Duration
	looks   float64
	commits float64 // the others'
	begun   float64 // their transactions that were open at one look, and not at the one before
	exports float64 // the open transactions of any daemon's exports

	naps, late float64
	work       time.Duration // how long one connection would have taken for what this daemon read
}

func (t *tally) add(u tally) {
	*t = tally{
		t.span + u.span, t.looks + u.looks, t.commits + u.commits, t.begun + u.begun, t.exports + u.exports,
		t.naps + u.naps, t.late + u.late, t.work + u.work,
	}
}

// used is how many connections' worth of work was done.
func (t tally) used() float64 { return t.work.Seconds() / t.span.Seconds() }

// isLaterThan reports whether sessions waited for a processor more often than in a quiet time. A timer
// that is coarse, or a neighbour that is busy, makes naps late in both.
func (t tally) isLaterThan(quiet tally) bool {
	return exceeds(t.late-1, t.naps*quiet.late/max(quiet.naps, 1)) // one proves nothing
}

// isSlowerThan reports whether the others got less done than in a quiet time, or their transactions piled up.
func (t tally) isSlowerThan(quiet tally) bool {
	due := (1 - tolerableLoss) * quiet.commits * t.span.Seconds() / quiet.span.Seconds()
	return exceeds(due, max(t.commits, busyCommits)) || exceeds(t.begun, t.looks*(1+1.25*quiet.begun/quiet.looks))
}

// exceeds reports whether a count is higher than expected by more than chance would make it.
func exceeds(count, expected float64) bool { return count > expected+3*math.Sqrt(expected) }

// history is the looks that are remembered, oldest first.
type history []look

type look struct {
	at time.Time
	tally
}

func (h *history) add(now time.Time, seen tally) {
	*h = append(slices.DeleteFunc(*h, func(l look) bool { return now.Sub(l.at) >= remembered }), look{now, seen})
}

// last sums the newest looks. Commits may come in one lump a second, so those near either end weigh less.
func (h history) last(d time.Duration) (sum tally) {
	var commits, seconds float64
	for _, l := range slices.Backward(h) {
		middle := sum.span + l.span/2
		weight := max(min(middle, d-middle, statsDelay), time.Millisecond).Seconds()
		commits, seconds = commits+weight*l.commits, seconds+weight*l.span.Seconds()
		if sum.add(l.tally); sum.span >= d {
			break
		}
	}
	sum.commits = commits / seconds * sum.span.Seconds()
	return sum
}

// showsCompany needs both spans for commits. The long one sees past the daemons' own, which the server
// may report late, and the short one notices soon that the others have left.
func (h history) showsCompany() bool {
	long, short := h.last(remembered), h.last(recently)
	return long.commits >= busyCommits*remembered.Seconds() && short.commits >= busyCommits*statsDelay.Seconds() ||
		short.begun >= max(2, short.looks/2)
}
