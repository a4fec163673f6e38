package pace_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgexport/jobs/source/pace"
)

// fullSpeed is how many steps a second an export reads when nothing holds it back.
const fullSpeed = 1000

// world is a source and its application, on a simulated clock.
type world struct {
	*testing.T
	governor *pace.Governor

	mu        sync.Mutex
	now       conditions
	commits   float64
	countedAt time.Time
	censuses  int
}

type conditions struct {
	rules     pace.Rules
	perSecond float64 // the application's commits
	open      int     // its transactions, each new at every look
	idle      int     // those that stay open
	lateness  time.Duration
	roundTrip time.Duration
	slowWhen  bool
	broken    error
}

func crowded(c *conditions) { c.perSecond, c.lateness = 2000, 3*time.Millisecond }
func quiet(c *conditions)   { c.perSecond, c.lateness = 0, 0 }

// simulate starts the test once the Governor has known those conditions for a while.
func simulate(t *testing.T, start func(*conditions), test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, now: conditions{rules: pace.Rules{Pace: true, SmallRows: 100}}}
		w.change(start)
		rules := func(context.Context) (pace.Rules, error) { return w.ask().rules, nil }
		w.governor = pace.NewGovernor(w, rules, slog.New(slog.DiscardHandler))
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { w.governor.Run(ctx) })
		defer running.Wait()
		defer stop()
		time.Sleep(10 * time.Second)
		test(w)
	})
}

func (w *world) change(apply func(*conditions)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.commits += w.now.perSecond * time.Since(w.countedAt).Seconds()
	w.countedAt = time.Now()
	apply(&w.now)
}

func (w *world) ask() (now conditions) {
	w.change(func(c *conditions) { now = *c })
	time.Sleep(now.roundTrip)
	return now
}

func (w *world) Census(context.Context) (pace.Census, error) {
	now := w.ask()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.censuses++
	census := pace.Census{Commits: int64(w.commits)}
	for i := range now.open {
		census.Open = append(census.Open, fmt.Sprint(i, "/", w.censuses))
	}
	for i := range now.idle {
		census.Open = append(census.Open, fmt.Sprint(i, "/idle"))
	}
	return census, now.broken
}

func (w *world) Lateness(context.Context) (time.Duration, error) { return w.ask().lateness, nil }

func (w *world) Holds(context.Context, string) (bool, error) {
	now := w.ask()
	return now.slowWhen && now.broken == nil, now.broken
}

// export is an attempt that reads one row a step.
type export struct {
	*pace.Throttle
	w            *world
	longestPause time.Duration
}

func (w *world) export(limit time.Duration) *export {
	e := &export{w: w}
	e.Throttle = w.governor.NewThrottle(limit, func() func() {
		began := time.Now()
		return func() { e.longestPause = max(e.longestPause, time.Since(began)) }
	})
	return e
}

func (e *export) step() {
	time.Sleep(time.Second / fullSpeed)
	e.Pass(e.w.Context(), 1, pace.Step)
}

// readFor returns the share of full speed that it had.
func (e *export) readFor(d time.Duration) float64 {
	steps, began := 0, time.Now()
	for ; time.Since(began) < d; steps++ {
		e.step()
	}
	return float64(steps) / fullSpeed / time.Since(began).Seconds()
}

func (e *export) readRows(n int) (took time.Duration) {
	began := time.Now()
	for range n {
		e.step()
	}
	return time.Since(began)
}

func (w *world) wantShare(what string, got, least, most float64) {
	w.Helper()
	if got < least || got > most {
		w.Errorf("%s: %.3f of full speed, want %.3f to %.3f", what, got, least, most)
	}
}

func (w *world) wantSlowest(what string, got float64) {
	w.Helper()
	w.wantShare(what, got, pace.Slowest*0.9, pace.Slowest*1.25)
}

func TestBacksOffWithinASecondAndComesBack(t *testing.T) {
	simulate(t, quiet, func(w *world) {
		e := w.export(0)
		defer e.Close()
		w.wantShare("alone", e.readFor(5*time.Second), 1, 1)
		if e.Slowed() || e.Busy(w.Context()) {
			w.Error("it is slowed with nobody there")
		}

		w.change(crowded)
		e.readFor(time.Second)
		w.wantSlowest("a second after the application came", e.readFor(time.Second))
		w.wantSlowest("for minutes", e.readFor(2*time.Minute))
		if !e.Slowed() || !e.Busy(w.Context()) || e.longestPause > 20*time.Millisecond {
			w.Errorf("slowed is %t, and the longest pause %s", e.Slowed(), e.longestPause)
		}

		w.change(quiet)
		e.readFor(4 * time.Second)
		w.wantShare("after it left", e.readFor(time.Second), 1, 1)
	})
}

func TestOneSignAloneSlowsNothing(t *testing.T) {
	for name, set := range map[string]func(*conditions){
		"a busy neighbour":           func(c *conditions) { c.lateness = 20 * time.Millisecond },
		"and ten queries a second":   func(c *conditions) { c.lateness, c.perSecond = 20*time.Millisecond, 10 },
		"and idle transactions":      func(c *conditions) { c.lateness, c.idle = 20*time.Millisecond, 30 },
		"a server with room":         func(c *conditions) { c.perSecond, c.open = 50_000, 20 },
		"behind a slow network":      func(c *conditions) { c.perSecond, c.roundTrip = 50_000, 80*time.Millisecond },
		"a crowd, with pace off":     func(c *conditions) { crowded(c); c.rules.Pace = false },
		"a source that gives errors": func(c *conditions) { crowded(c); c.rules.SlowWhen, c.broken = "?", errors.New("denied") },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, set, func(w *world) {
				e := w.export(0)
				defer e.Close()
				e.readFor(7 * time.Second)
				w.wantShare("once it has looked", e.readFor(time.Minute), 1, 1)
			})
		})
	}
}

func TestTransactionsThatPileUpAreADelay(t *testing.T) {
	simulate(t, func(c *conditions) { c.open = 2 }, func(w *world) {
		e := w.export(0)
		defer e.Close()
		e.readFor(10 * time.Second)
		w.change(func(c *conditions) { c.open = 40 })
		e.readFor(time.Second)
		w.wantSlowest("while they wait for the disk", e.readFor(5*time.Second))
	})
}

func TestAnExportThatStartsInCompanyStartsSlowly(t *testing.T) {
	simulate(t, func(c *conditions) { c.perSecond = 2000 }, func(w *world) {
		e := w.export(0)
		defer e.Close()
		if !e.Busy(w.Context()) {
			w.Error("it may start on several connections")
		}
		if !e.AwaitCalm(w.Context()) || e.Busy(w.Context()) {
			w.Error("it never gets them, though it delays nobody")
		}
	})
}

func TestSlowWhenNeedsNoLoadAndNoPace(t *testing.T) {
	simulate(t, func(c *conditions) { c.rules.Pace, c.rules.SlowWhen = false, "?" }, func(w *world) {
		e := w.export(0)
		defer e.Close()
		w.wantShare("while it is false", e.readFor(time.Second), 1, 1)
		w.change(func(c *conditions) { c.slowWhen = true })
		e.readFor(1200 * time.Millisecond)
		w.wantSlowest("while it is true", e.readFor(5*time.Second))
	})
}

func TestASmallJobIsNotPaced(t *testing.T) {
	simulate(t, func(c *conditions) { crowded(c); c.rules.SmallRows = 2000 }, func(w *world) {
		large, small := w.export(0), w.export(0)
		defer large.Close()
		defer small.Close()
		large.Busy(w.Context())
		if took := small.readRows(2000); took != 2*time.Second || small.Slowed() {
			w.Errorf("it took %s", took)
		}
		if small.readRows(2000); !small.Slowed() {
			w.Error("it is not slowed once it has proved large")
		}
	})
}

func TestSlowedExportsStartInTurnAndShareTheSlowestPace(t *testing.T) {
	simulate(t, crowded, func(w *world) {
		var (
			starts  [4]time.Time
			shares  [4]float64
			running sync.WaitGroup
		)
		for i := range starts {
			running.Go(func() {
				e := w.export(0)
				defer e.Close()
				e.Expect(1e6)
				e.Start(w.Context())
				starts[i] = time.Now()
				e.readFor(2 * time.Second)
				shares[i] = e.readFor(time.Minute)
			})
		}
		running.Wait()
		slices.SortFunc(starts[:], time.Time.Compare)
		for i := range starts {
			if i > 0 && starts[i].Sub(starts[i-1]) < 200*time.Millisecond {
				w.Errorf("they started at %v", starts)
			}
			w.wantSlowest("twice the speed of each of four", 2*shares[i])
		}
	})
}

func TestAColdStartIsNotTakenForFullSpeed(t *testing.T) {
	simulate(t, crowded, func(w *world) {
		e := w.export(0)
		defer e.Close()
		e.Busy(w.Context())
		for range 10 {
			time.Sleep(10 * time.Millisecond)
			e.step()
		}
		e.readFor(time.Second)
		w.wantSlowest("afterwards", e.readFor(10*time.Second))
	})
}

func TestAJobAtRiskRunsFreeInTime(t *testing.T) {
	const rows, limit = 40 * fullSpeed, 100 * time.Second
	for name, tell := range map[string]func(*world) *export{
		"with a good estimate": func(w *world) *export { e := w.export(limit); e.Expect(rows); return e },
		"with a low estimate":  func(w *world) *export { e := w.export(limit); e.Expect(1); return e },
		"as a part":            func(w *world) *export { e := w.export(time.Hour); e.BeginPart(limit); return e },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, crowded, func(w *world) {
				e := tell(w)
				defer e.Close()
				if took := e.readRows(rows); took >= limit || !e.Slowed() || e.Busy(w.Context()) {
					w.Errorf("it took %s, and slowed is %t", took, e.Slowed())
				}
			})
		})
	}
}

func TestAPauseEndsWithItsContext(t *testing.T) {
	simulate(t, crowded, func(w *world) {
		e := w.export(0)
		defer e.Close()
		e.readFor(2 * time.Second)
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		began := time.Now()
		if e.Pass(ctx, 1, 1<<30); time.Since(began) != time.Second {
			w.Errorf("it paused for %s", time.Since(began))
		}
	})
}

func TestTheGovernorRestsBetweenExports(t *testing.T) {
	simulate(t, crowded, func(w *world) {
		e := w.export(0)
		e.readFor(time.Second)
		e.Close()
		time.Sleep(10 * time.Second)
		w.change(func(*conditions) { w.censuses = 0 })
		time.Sleep(time.Minute)
		w.change(func(*conditions) {
			if w.censuses > 21 {
				w.Errorf("it looked %d times in a minute", w.censuses)
			}
		})
	})
}
