// Package pace lets exports take what the source's other sessions leave.
//
// A Governor looks at the source, and its controller turns what it sees into one allowance for all of
// the daemon's exports: how many connections' worth of work they may ask for. Below one, they take
// turns and pause. Above it, they read on more connections.
package pace

import "time"

const (
	leastAllowance = 0.1
	// resumedAllowance is the most that the next export inherits, since much may change before it.
	resumedAllowance = 2

	// growth is what a harmless round multiplies the allowance by.
	growth = 1.5
	round  = time.Second

	// A trial is a pause that shows how the others fare without exports. Trials start at multiples of
	// their period by the server's clock, so that daemons pause together without knowing of each other.
	trialLength    = 3 * time.Second
	routineTrials  = time.Minute
	doubtfulTrials = 10 * time.Second
)

// controller decides the allowance. It starts low, rises while no harm shows, and halves when some does.
//
// Late naps are harm at once. Fewer commits, or more open transactions, may be the application's own
// doing, so they only stop the rise until a trial has proved that exports are the cause.
type controller struct {
	allowance                float64
	company, inTrial, proved bool

	history history
	round   tally // since the allowance was last judged
	accused tally // what led to the trial under way, unless that is routine

	readAt  time.Time // when exports last read
	quiet   tally     // the latest stretch in which none did
	quietAt time.Time // zero if that was before the company came
}

// step takes what was seen up to now, while that many of the daemon's attempts were reading.
func (c *controller) step(now time.Time, seen tally, attempts int) {
	c.history.add(now, seen)
	company := c.history.showsCompany()
	if company && !c.company {
		*c = controller{allowance: leastAllowance, history: c.history, readAt: now}
	}
	if c.company = company; !c.inTrial && (attempts > 0 || seen.exports > 0) {
		c.readAt = now
	}
	if rested := now.Sub(c.readAt); rested >= trialLength {
		c.quiet, c.inTrial = c.history.last(min(rested-statsDelay, remembered)), false
		if c.accused.span == 0 { // or else other daemons may have read on
			c.quietAt = now
		} else if c.proved = c.accused.isSlowerThan(c.quiet); c.proved {
			c.halve(c.accused)
		}
		c.accused = tally{}
	}

	if attempts == 0 {
		c.allowance, c.round = min(c.allowance, resumedAllowance), tally{}
	} else if !c.inTrial || !c.company {
		c.judge(now, seen, float64(attempts))
	}
}

func (c *controller) judge(now time.Time, seen tally, attempts float64) {
	recent := c.history.last(recently)
	doubtful := c.company && recent.isSlowerThan(c.quiet)
	switch c.round.add(seen); {
	case c.round.isLaterThan(c.quiet), c.round.span >= round && doubtful && c.proved:
		c.halve(c.round)
	case c.round.span >= round && doubtful:
		c.round = tally{}
	case c.round.span >= round: // a further connection that adds no work is the last
		c.allowance, c.round = min(growth*c.allowance, max(attempts, growth*c.round.used())), tally{}
	}
	if !c.company {
		c.allowance, c.inTrial = max(c.allowance, attempts), false
		return
	}

	strikes := func(period time.Duration) bool { return now.Sub(now.Truncate(period)) < seen.span }
	if c.quietAt.IsZero() || strikes(routineTrials) && now.Sub(c.quietAt) > routineTrials/2 {
		c.inTrial, c.proved = true, false
	} else if strikes(doubtfulTrials) && doubtful && !c.proved && c.allowance > highestFloor {
		c.inTrial, c.accused = true, recent
	}
}

func (c *controller) halve(harmful tally) {
	c.allowance, c.round = max(leastAllowance, min(c.allowance, harmful.used())/2), tally{}
}
