// Package run queues a job, follows it and saves its file. With no daemon up, it stands in for one.
package run

import (
	"context"
	"errors"
	"fmt"

	"pgexport/daemon"
	"pgexport/daemon/internal/exit"
	"pgexport/daemon/internal/session"
	"pgexport/daemon/internal/terminal"
	"pgexport/jobs"
)

// Task is what the command was told.
type Task struct {
	Name, Query, Job string       // exactly one is set
	Request          jobs.Request // without its report or query
	Output           string
	Acknowledge      bool
	StandIn          daemon.Config // for when no daemon is up; with no Storage, the store is temporary
}

// Do returns the job, once its file is saved.
func (t Task) Do(ctx context.Context, s *session.Session) (job jobs.Job, err error) {
	order, err := t.order(ctx, s)
	if err != nil {
		return job, err
	}

	out, err := OpenOutput(t.Output)
	if err != nil {
		return job, err
	}
	defer out.Close()
	if terminal.Is(out.file) && !order.isText() {
		return job, exit.Errorf(exit.Usage, "this file is not text, so it is not for a terminal: give -o FILE, or pipe it")
	}

	worker, err := newStandIn(ctx, s, t.StandIn, order)
	if err != nil {
		return job, err
	}
	defer worker.close(ctx)

	id := order.existingJob
	if id == "" {
		// Cut short, the INSERT could leave a job that nobody knows to cancel.
		if id, err = s.Insert(context.WithoutCancel(ctx), order.Request); err != nil {
			return job, err
		}
	}
	job, err = Follow(ctx, s.DB, id, order.label, func(ctx context.Context) error { return worker.cover(ctx, id) })
	if err != nil {
		if !job.Ended() && order.existingJob == "" {
			abandon(ctx, s, worker, id)
		}
		return job, err
	}

	if err := Fetch(ctx, s.DB, worker.files, job, out); err != nil {
		if job.Sequence > 0 || !worker.holdsOnlyCopy(job) && !errors.Is(err, exit.ErrReaderLeft) {
			remarkKept(id)
		}
		return job, err
	}
	if job.Sequence > 0 && t.Acknowledge {
		if err := s.Acknowledge(context.WithoutCancel(ctx), job.ID); err != nil {
			return job, fmt.Errorf("the file is saved, but job %s is not acknowledged: %w", job.ID, err)
		}
	}
	return job, nil
}

// abandon cancels a job that nobody waits for any more.
func abandon(ctx context.Context, s *session.Session, worker *standIn, id string) {
	switch cancelled, err := s.Cancel(context.WithoutCancel(ctx), id); {
	case err != nil:
		terminal.Remark("Job %s could not be cancelled, so run `pgexport cancel %[1]s`: %v", id, err)
	case cancelled:
		terminal.Remark("Job %s is cancelled.", id)
	case worker.temporary == "":
		remarkKept(id)
	}
}

func remarkKept(id string) {
	terminal.Remark("Job %s has ended, and its file stays in the store. To save it: pgexport run --job %s -o FILE", id, id[:session.ShortID])
}
