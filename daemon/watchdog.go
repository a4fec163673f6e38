package daemon

import (
	"context"
	"time"
)

// watchdog takes back the jobs of workers that have gone silent. Every daemon
// runs one, and its rounds double as the check that the database is up.
type watchdog struct{ loop }

func newWatchdog(s *shared) *watchdog {
	return &watchdog{loop{s, "watchdog", time.Second, nil}}
}

func (w *watchdog) run(ctx context.Context) { w.repeat(ctx, w.runOnce) }

func (w *watchdog) runOnce(ctx context.Context) error {
	taken, err := w.claims.TakeBack(ctx)
	w.leaveDemoted(err)
	if ctx.Err() == nil {
		w.databaseUp.Store(err == nil)
	}
	for _, job := range taken {
		w.log.Warn("took back a job whose lease ran out", "job", job.ID, "from", job.Worker, "status", job.Status)
		w.metrics.Reaped(job)
		raise(w.wakeClaimer, w.wakeJanitor)
	}
	return err
}
