package source

import (
	"sync"
	"time"
)

// Spent says where an attempt's time has gone. Each moment counts once, for the first that applies.
type Spent struct {
	Paced    time.Duration
	FirstRow time.Duration // until the first row came
	Reading  time.Duration // a connection was waiting for the source
	Writing  time.Duration // all the rest: encoding, compressing and storing
}

// timesheet keeps a Spent. It is told of reads on a socket and not of rows, which are too many to time.
type timesheet struct {
	mu           sync.Mutex
	spent        Spent
	since        time.Time // zero before the attempt and after it
	hasRow       bool
	reads, pause int
}

// change books the time so far, and then applies a change of state.
func (t *timesheet) change(apply func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.since.IsZero() {
		now := time.Now()
		*t.account() += now.Sub(t.since)
		t.since = now
	}
	apply()
}

func (t *timesheet) account() *time.Duration {
	switch {
	case t.pause > 0:
		return &t.spent.Paced
	case !t.hasRow:
		return &t.spent.FirstRow
	case t.reads > 0:
		return &t.spent.Reading
	default:
		return &t.spent.Writing
	}
}

func (t *timesheet) start()  { t.change(func() { t.since = time.Now() }) }
func (t *timesheet) stop()   { t.change(func() { t.since = time.Time{} }) }
func (t *timesheet) gotRow() { t.change(func() { t.hasRow = true }) }

func (t *timesheet) reading(n int) { t.change(func() { t.reads += n }) }

func (t *timesheet) pausing() (end func()) {
	t.change(func() { t.pause++ })
	return func() { t.change(func() { t.pause-- }) }
}

func (t *timesheet) read() (spent Spent) {
	t.change(func() { spent = t.spent })
	return spent
}
