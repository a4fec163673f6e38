package daemon

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"pgexport/jobs"
)

// outcome is how an export ended.
type outcome struct {
	file jobs.File
	err  error
	// publishing means that the export has tried to set its job done, together with a mark.
	// If that COMMIT went unanswered, the job may be done in spite of err.
	publishing bool
}

// conclude writes an outcome to the job's row, the metrics and the log.
func (d *daemon) conclude(ctx context.Context, log *slog.Logger, job *jobs.Claim, o outcome, began time.Time) {
	status, err := d.record(ctx, log, job, o)
	code := errorCode(job, o.err)
	if status == jobs.Done {
		code = ""
	}
	d.metrics.AttemptEnded(job.Report, status, code)

	reason, handedBack := errors.AsType[handBackError](o.err)
	switch {
	case err != nil:
		log.Error("cannot record the outcome; the watchdog will take the job back", "error", loggable(err))
	case status == jobs.Done:
		d.metrics.Published(job, o.file, time.Since(began))
		log.Info("job done", "rows", o.file.Rows, "bytes", o.file.Bytes, "seconds", time.Since(began).Seconds())
		return
	case status == jobs.Lost:
		log.Warn("job is no longer this worker's")
		d.disown(ctx, log, job)
	case status == jobs.Cancelled:
		log.Info("job cancelled")
	case handedBack && status == jobs.Queued:
		log.Info("job handed back", "reason", string(reason))
	default:
		log.Warn("attempt failed", "error_code", code, "error", loggable(o.err), "status", status)
	}
	// The worker never deletes a finished file, since a COMMIT that seemed to
	// fail may have published it. The janitor asks the table first.
	d.wakeJanitor.raise()
}

// record repeats the outcome's transition until the database answers, so that a
// short outage does not cost a finished export.
func (d *daemon) record(ctx context.Context, log *slog.Logger, job *jobs.Claim, o outcome) (jobs.Status, error) {
	for delay := 50 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		status, err := d.transition(ctx, job, o)
		if err == nil && status == jobs.Lost && o.publishing {
			status, err = d.db.Outcome(ctx, job)
		}
		if err == nil {
			return status, nil
		}
		log.Debug("cannot record the outcome yet", "error", loggable(err))
		if !jobs.Transient(err) || !signal(nil).wait(ctx, delay) {
			return jobs.Lost, err
		}
	}
}

func (d *daemon) transition(ctx context.Context, job *jobs.Claim, o outcome) (jobs.Status, error) {
	reason, handedBack := errors.AsType[handBackError](o.err)
	switch {
	case handedBack:
		return d.db.Release(ctx, job, jobs.Reason(reason))
	case o.err != nil:
		return d.db.Fail(ctx, job, errorCode(job, o.err), o.err.Error())
	case o.publishing:
		return jobs.Done, nil
	default:
		return d.db.Finish(ctx, job, o.file)
	}
}

// disown has the janitor look again at the keys of a lost claim, which this
// worker may have written after they were swept.
func (d *daemon) disown(ctx context.Context, log *slog.Logger, job *jobs.Claim) {
	for _, key := range []string{job.FileKey, job.SegmentsKey} {
		if err := d.db.NoteLooseFile(ctx, d.worker.StoreID, job, key); err != nil {
			log.Warn("cannot note a file for removal", "key", key, "error", err)
		}
	}
}
