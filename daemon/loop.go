package daemon

import (
	"context"
	"sync"
	"time"
)

// signal wakes a loop. Many raises while it is busy make one more round.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func raise(signals ...signal) {
	for _, s := range signals {
		s.raise()
	}
}

// wait returns after a raise or the timeout, and reports whether ctx is still live.
// A nil signal only sleeps.
func (s signal) wait(ctx context.Context, timeout time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-s:
	case <-time.After(timeout):
	}
	return ctx.Err() == nil
}

// loop is embedded in the type of each of the daemon's loops, and says when it does a round.
type loop struct {
	*shared
	name     string // in the log
	interval time.Duration
	wake     signal // nil if only the interval starts a round
}

type runner interface{ run(ctx context.Context) }

// start runs the loops until ctx ends or stop is called, which waits for them.
func start(ctx context.Context, loops ...runner) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, l := range loops {
		running.Go(func() { l.run(ctx) })
	}
	return func() { cancel(); running.Wait() }
}

// repeat does a round now, and again after each interval or wake, until ctx ends.
func (l *loop) repeat(ctx context.Context, round func(context.Context) error) {
	var loggedAt time.Time // zero while rounds succeed
	for {
		// An outage is logged when it starts and ends, and once a minute between.
		switch err := round(ctx); {
		case ctx.Err() != nil:
		case err != nil && time.Since(loggedAt) > time.Minute:
			l.log.Warn(l.name+" failed, and will try again", "error", err)
			loggedAt = time.Now()
		case err == nil && !loggedAt.IsZero():
			l.log.Info(l.name + " works again")
			loggedAt = time.Time{}
		}
		if !l.wake.wait(ctx, l.interval) {
			return
		}
	}
}
