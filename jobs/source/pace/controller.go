// Package pace slows exports down while they delay the source's other sessions.
//
// A Governor looks at the source five times a second, and its controller turns what it sees into a
// share of full speed. Each attempt's Throttle learns its own full speed, and pauses to keep to that
// share of it. So daemons need not know of each other: however many exports run, together they take
// that share of what they would have taken.
package pace

import (
	"slices"
	"time"
)

const (
	// Slowest is the least share of full speed.
	Slowest = 0.15

	// The source is in use from this many commits a second, which is well above what daemons make
	// themselves, or from this many new transactions caught in the act at an average look.
	busyCommits = 200
	busyBegun   = 0.5

	// commitWindow is longer than the second for which a backend keeps its counts to itself.
	commitWindow = 1500 * time.Millisecond

	// maxLateness is how long a backend that has work may wait for a processor. The kernel favours
	// one that has slept, so even with every processor busy, a nap is seldom a millisecond late.
	maxLateness = 300 * time.Microsecond

	// What one look does to the share. Beside other sessions it rises so slowly that it settles where
	// about one wake-up in a hundred is late.
	backOff    = 0.5
	riseBeside = 0.004
	riseAlone  = 0.15

	// Exports that start beside other sessions start slowest, and rise by this until one is late.
	riseAtFirst = 0.06
)

// Census is what any login can see of a server's other sessions.
type Census struct {
	Commits int64    // of all its databases, ever
	Open    []string // the virtual ids of the open transactions that are not pgexport's
}

// controller decides the share. It takes two signs to lower it: that others are using the source, and
// that they have to wait. Either alone is harmless, as on a large server or beside a busy neighbour.
type controller struct {
	share float64
	stage stage

	open    map[string]bool // at the last look
	commits []count         // the looks of the last commitWindow, oldest first

	// Transactions that were new at a look. One that stays open, idle or not, counts only once.
	begun        float64
	recent, norm average
}

// stage is how much the controller knows of the exports that are running.
type stage int

const (
	starting stage = iota // nothing
	probing               // that they have delayed nobody yet
	settled
)

type count struct {
	at      time.Time
	commits int64
}

func newController() *controller {
	return &controller{share: 1, recent: average{weight: 0.35}, norm: average{weight: 0.01}}
}

// restart is for when exports start after a rest.
func (c *controller) restart() { c.share, c.stage = 1, starting }

func (c *controller) remember(census Census) {
	c.open = make(map[string]bool, len(census.Open))
	for _, id := range census.Open {
		c.open[id] = true
	}
}

// inUse takes in a census, and reports whether others are using the source.
func (c *controller) inUse(now time.Time, census Census) bool {
	if c.open != nil { // the first look cannot tell what is new
		c.begun = 0
		for _, id := range census.Open {
			if !c.open[id] {
				c.begun++
			}
		}
		c.recent.add(c.begun)
		c.norm.add(c.begun)
	}
	c.remember(census)

	c.commits = append(c.commits, count{now, census.Commits})
	for len(c.commits) > 2 && now.Sub(c.commits[1].at) >= commitWindow {
		c.commits = slices.Delete(c.commits, 0, 1)
	}
	oldest := c.commits[0]
	rate := float64(census.Commits-oldest.commits) / max(now.Sub(oldest.at), commitWindow).Seconds()
	return rate >= busyCommits || c.recent.value >= busyBegun
}

// beside adjusts the share to a source that is in use. A wait for a processor shows in lateness, and
// one for anything else, such as the disk, in transactions that pile up.
func (c *controller) beside(lateness time.Duration) {
	switch {
	case c.stage == starting:
		c.share, c.stage = Slowest, probing
	case lateness > maxLateness || c.begun > 2*c.norm.value+4:
		c.share, c.stage = max(Slowest, c.share*backOff), settled
	case c.stage == probing:
		c.share = min(1, c.share+riseAtFirst)
	default:
		c.share = min(1, c.share+riseBeside)
	}
}

// alone adjusts the share to a source that nobody is known to be using.
func (c *controller) alone() { c.share, c.stage = min(1, c.share+riseAlone), probing }

// average is a moving one, which starts at its first sample.
type average struct {
	weight, value float64
	started       bool
}

func (a *average) add(sample float64) {
	if !a.started {
		a.value, a.started = sample, true
	}
	a.value += a.weight * (sample - a.value)
}
