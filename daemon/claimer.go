package daemon

import (
	"context"
	"time"

	"pgexport/jobs"
)

// pollInterval is how late a job starts when no notification tells of it: its
// run_at came, another daemon freed a limit, or LISTEN is down.
const pollInterval = time.Second

// claimer starts attempts.
type claimer struct {
	loop
	inDoubt bool // a claim that failed may have committed
}

func newClaimer(s *shared) *claimer {
	return &claimer{loop: loop{s, "claim", pollInterval, s.wakeOn("export_jobs", s.wakeClaimer)}}
}

// run claims until ctx ends or, with Config.Once, no work remains.
// Its calls and attempts run under lingering: a claim cut off in mid-flight
// might commit unseen, and cost its job an attempt.
func (c *claimer) run(ctx, lingering context.Context) {
	// A claim that hangs must not use up the time for handing back.
	defer context.AfterFunc(ctx, func() { c.attempts.stopAll(handBackError(jobs.Shutdown)) })()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	c.repeat(ctx, func(ctx context.Context) error {
		over, err := c.round(ctx, lingering)
		c.inDoubt = err != nil
		c.leaveDemoted(err)
		if over && err == nil {
			stop()
		}
		return err
	})
}

// round fills the free workers. A job that finds a regular worker starts
// with no estimate; only those left waiting are sized for the small lane.
func (c *claimer) round(ctx, lingering context.Context) (over bool, err error) {
	if c.inDoubt {
		if err := c.claims.ReleaseUnseen(ctx, c.self, c.attempts.claims()); err != nil {
			return false, err
		}
	}
	if err := c.fillLane(ctx, lingering, jobs.RegularLane, c.config.Workers); err != nil {
		return false, err
	}
	c.wakeEstimator.raise()
	if err := c.fillLane(ctx, lingering, jobs.SmallLane, smallLaneWorkers); err != nil || !c.config.Once {
		return false, err
	}
	remains, err := c.claims.WorkRemains(ctx, c.self)
	return !remains, err
}

func (c *claimer) fillLane(ctx, lingering context.Context, lane jobs.Lane, workers int) error {
	for ctx.Err() == nil && c.attempts.count(lane) < workers {
		asked := time.Now()
		job, err := c.claims.Claim(lingering, c.self, lane)
		if job == nil {
			return err
		}

		a := newAttempt(lingering, job, lane, c.config.leaseDeadline(asked))
		c.attempts.add(a)
		go func() {
			defer c.wakeClaimer.raise()
			defer c.attempts.remove(a)
			newWorker(c.shared, a).run(lingering)
		}()
	}
	return nil
}
