package read

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A range aims at rangeBytes and rangeTime, whichever comes first. Smaller ranges cost more
	// planning; larger ones cost memory and, in a keyset export, longer transactions.
	rangeBytes = 2 << 20
	rangeTime  = 500 * time.Millisecond

	// A range has room for twice its aim, since it may turn out larger. With two readers, four fit the window.
	windowBytes = 4 * 2 * rangeBytes

	firstSpan = 16 // nothing is known yet of how wide or how slow rows are
	maxSpan   = 200_000
	maxGrowth = 8

	// maxWaste is by how much the time spent on starting ranges may pass startShare times that
	// spent on sending their rows. Up to that share is the rows' own work, where a range is joined and
	// sorted before its first. One range counts for at most maxRangeWaste, since it may have met a hiccup.
	startShare    = 3
	maxWaste      = 500 * time.Millisecond
	maxRangeWaste = 300 * time.Millisecond
)

// outcome is how the reading of a range went.
type outcome struct {
	span  int // the rows or blocks that it was meant to have
	bytes int

	findTime     time.Duration // to find its end
	copyTime     time.Duration
	firstRowTime time.Duration // of copyTime; 0 without rows
}

// gauge learns from each range how large the next should be, and whether ranges pay at all.
type gauge struct {
	helpers atomic.Int64 // that have a connection now

	mu    sync.Mutex
	span  int
	fixed time.Duration // the least that a COPY has taken to its first row
	waste time.Duration
}

func (g *gauge) note(o outcome) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if o.firstRowTime > 0 {
		g.fixed = min(cmp.Or(g.fixed, o.firstRowTime), o.firstRowTime)
	}
	g.waste += min(o.findTime+o.firstRowTime-startShare*(o.copyTime-o.firstRowTime), maxRangeWaste)

	// A smaller range would not lower what it takes to start one, as with a view that is computed
	// whole each time. That widens the budget, or ranges would only ever shrink.
	n := float64(o.span)
	budget := rangeTime + 2*(o.findTime+g.fixed)
	byTime := max(n*float64(budget)/float64(max(o.copyTime-g.fixed, 1)), firstSpan)
	byBytes := n * float64(g.room()/2) / float64(o.bytes+1)
	g.span = int(max(1, min(byTime, byBytes, n*maxGrowth, maxSpan)))
}

// room is a range's share of the window: there is one for each reader, and two more.
func (g *gauge) room() int64 { return windowBytes / (max(g.helpers.Load(), 1) + 3) }

func (g *gauge) nextSpan() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return cmp.Or(g.span, firstSpan)
}

// wasteful reports whether one query would be quicker for the rows that are left.
func (g *gauge) wasteful() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.waste > maxWaste
}
