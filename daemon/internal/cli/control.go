package cli

import (
	"context"
	"fmt"

	"pgexport/daemon/internal/exit"
	"pgexport/daemon/internal/terminal"
	"pgexport/jobs"
)

// controlFlags are those of the commands that act on jobs.
type controlFlags struct {
	databaseFlags
	jsonFlag

	IDs []string `arg:"" name:"id" help:"A job's id, or its first 8 characters."`
}

type cancelCommand struct{ controlFlags }

func (*cancelCommand) Help() string {
	return `A running job's query stops, and its partial file goes.

Examples:

	pgexport cancel 3f2a9c1e
	pgexport jobs --status queued --tenant 42 --json | jq -r '.[].id' | xargs pgexport cancel`
}

func (c *cancelCommand) Run(ctx context.Context) error {
	return c.apply(ctx, "cancel", (*jobs.DB).Cancel, func(job jobs.Job, changed bool) string {
		if changed {
			return "is cancelled"
		}
		return "had ended: it is " + string(job.Status)
	})
}

type retryCommand struct{ controlFlags }

func (*retryCommand) Help() string {
	return `The job keeps its id, and starts again with all its attempts.

Examples:

	pgexport retry 3f2a9c1e
	pgexport jobs --status failed --json | jq -r '.[].id' | xargs pgexport retry`
}

func (c *retryCommand) Run(ctx context.Context) error {
	return c.apply(ctx, "retry", (*jobs.DB).Retry, func(job jobs.Job, changed bool) string {
		switch {
		case changed:
			return "is queued again"
		case job.Sequence > 0:
			return "marked its rows as sent, so it cannot export them again"
		case job.Ended() && job.Status != jobs.Done:
			return "was erased, so its request is gone"
		default:
			return "is " + string(job.Status) + "; only a failed, cancelled or expired job is retried"
		}
	})
}

// apply acts on each job. It finds them all first, so that a wrong id changes nothing.
func (f controlFlags) apply(ctx context.Context, name string,
	act func(*jobs.DB, context.Context, string) (bool, error), word func(job jobs.Job, changed bool) string,
) error {
	s, err := f.connect(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	if !s.Can.App {
		return s.Needs("app", name)
	}

	type result struct {
		ID      string      `json:"id"`
		Changed bool        `json:"changed"`
		Status  jobs.Status `json:"status"`
	}
	results := make([]result, len(f.IDs))
	for i, id := range f.IDs {
		job, err := s.Job(ctx, id)
		if err != nil {
			return err
		}
		results[i].ID = job.ID
	}

	unchanged := 0
	for i := range results {
		r := &results[i]
		if r.Changed, err = act(s.DB, ctx, r.ID); err != nil {
			return fmt.Errorf("%s %s: %w", name, r.ID, err)
		}
		job, err := s.Job(ctx, r.ID)
		if err != nil {
			return err
		}
		if r.Status = job.Status; !r.Changed {
			unchanged++
		}
		if !f.JSON {
			fmt.Printf("Job %s %s.\n", r.ID, word(job, r.Changed))
		}
	}
	if f.JSON {
		err = terminal.PrintJSON(results)
	}
	if err == nil && unchanged > 0 {
		return exit.Errorf(exit.Job, "%s left %d of %d unchanged", name, unchanged, len(results))
	}
	return err
}
