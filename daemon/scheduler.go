package daemon

import (
	"context"
	"time"

	"pgexport/jobs"
)

// schedule inserts the jobs of schedules as they fall due. Every daemon does, and
// the first to get to a schedule takes its turn.
func (d *daemon) schedule(ctx context.Context) {
	if !d.config.Once {
		d.every(ctx, "scheduler", time.Second, nil, d.scheduleOnce)
	}
}

func (d *daemon) scheduleOnce(ctx context.Context) error {
	if d.config.OnlyJob != nil {
		return nil
	}
	pending, err := d.db.PendingSchedules(ctx)
	for _, s := range pending {
		switch fired, err := d.db.Advance(ctx, s, nextStep(s)); {
		case err != nil:
			return err
		case fired.Error != "":
			d.log.Warn("schedule failed; see its last_error", "schedule", s.Name)
		case fired.JobID != "":
			d.log.Info("schedule fired", "schedule", s.Name, "job", fired.JobID)
			d.wakeClaim.raise()
		}
	}
	return err
}

// nextStep gives one job for all the times that have passed, dated by the last of them.
func nextStep(s jobs.Schedule) jobs.Step {
	times, err := newTimetable(s.Cron, s.TimeZone)
	if err != nil {
		return jobs.Step{Problem: err.Error()}
	}
	due, _ := times.next(s.CountsFrom)
	if s.NextRunAt != nil {
		due = *s.NextRunAt
	}
	switch next, _ := times.next(s.Now); {
	case next.IsZero():
		return jobs.Step{Problem: "cron: no date fits it"}
	case due.After(s.Now):
		return jobs.Step{Next: due}
	default:
		return jobs.Step{DueDate: times.latest(due, s.Now).Format(time.DateOnly), Next: next}
	}
}
