package daemon

import (
	"context"
	"errors"
	"time"
)

// janitorBatch keeps each of the janitor's transactions short.
const janitorBatch = 500

// janitor expires files, removes those that no job needs, and deletes old jobs.
// It never lists the store: it removes only keys that the job table has noted.
type janitor struct{ loop }

func newJanitor(s *shared) *janitor {
	return &janitor{loop{s, "janitor", min(5*time.Second, s.config.Lease/2), s.wakeOn("pgexport_stop", s.wakeJanitor)}}
}

func (j *janitor) run(ctx context.Context) { j.repeat(ctx, j.runOnce) }

// runOnce does a batch of each chore, and asks for another round if one was full.
func (j *janitor) runOnce(ctx context.Context) error {
	expired, err := j.db.ExpireFiles(ctx, j.self.StoreID, janitorBatch)
	if err != nil {
		return err
	}
	deleted, err := j.db.DeleteHistory(ctx, janitorBatch)
	if expired == janitorBatch || deleted == janitorBatch {
		j.wakeJanitor.raise()
	}
	return errors.Join(err, j.db.ExpireTemporaryFiles(ctx, ""), j.sweep(ctx))
}

// sweep removes loose files. One that cannot be removed stays noted, and is
// tried again in the next round.
func (j *janitor) sweep(ctx context.Context) error {
	for {
		files, err := j.db.FilesToSweep(ctx, j.self.StoreID, janitorBatch)
		for _, file := range files {
			if removeErr := j.store.Remove(ctx, file.Key); removeErr != nil {
				err = removeErr
			} else if err := j.db.ForgetLooseFile(ctx, file); err != nil {
				return err
			}
		}
		if err != nil || len(files) < janitorBatch {
			return err
		}
	}
}
