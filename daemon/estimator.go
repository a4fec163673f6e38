package daemon

import (
	"context"
	"time"
)

// estimateTimeout keeps one job that is slow to translate or plan from holding up the rest.
const estimateTimeout = 2 * time.Second

// size estimates the jobs that are waiting, so that the small lane can take
// the small ones. The claim loop wakes it after each round.
func (d *daemon) size(ctx context.Context) {
	d.every(ctx, "sizing", time.Minute, d.wakeSizer, d.sizeOnce)
}

func (d *daemon) sizeOnce(ctx context.Context) error {
	for {
		id, err := d.db.JobToSize(ctx, d.worker)
		if id == "" {
			return err
		}
		// The job was locked for a moment, so a claim may have passed over it.
		d.wakeClaim.raise()

		rows, err := d.estimate(ctx, id)
		if err != nil {
			continue // its attempt will meet the same error, and record it
		}
		if err := d.db.Size(ctx, id, rows); err != nil {
			return err
		}
		d.wakeClaim.raise()
	}
}

func (d *daemon) estimate(ctx context.Context, id string) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, estimateTimeout)
	defer cancel()

	spec, err := d.plan(ctx, id)
	if err != nil {
		return 0, err
	}
	spec.MaxDuration = estimateTimeout
	return d.sourceOf(spec.Plan).Estimate(ctx, spec)
}
