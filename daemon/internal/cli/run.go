package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/signal"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"pgexport/jobs"
	"pgexport/jobs/format"
)

type runCommand struct {
	databaseFlags
	requestFlags
	standInFlags

	Name        string `arg:"" optional:"" help:"A report, or else a table or view."`
	Query       string `placeholder:"SQL" help:"Export this SELECT instead."`
	Job         string `placeholder:"ID" help:"Save the file of a job that exists instead, waiting for it if need be."`
	Output      string `short:"o" placeholder:"FILE" help:"Where to save it; - is standard output. Its extension picks the format and compression."`
	Acknowledge bool   `help:"Acknowledge a feed's file once it is saved."`
	Quiet       bool   `short:"q" help:"Leave out the closing summary."`
}

func (*runCommand) Help() string {
	return `Queues a job, waits for it, and saves its file. With no daemon up, this command does the export itself. Ctrl-C cancels the job.

Examples:

	pgexport run customers -o customers.xlsx
	pgexport run orders --tenant 42 --filter status=paid -o paid.csv.gz
	pgexport run --query 'SELECT status, sum(total) FROM orders GROUP BY 1' -o -
	pgexport run --job 3f2a9c1e -o orders.csv`
}

func (c *runCommand) Validate() error {
	switch given := slices.DeleteFunc([]string{c.Name, c.Query, c.Job}, func(s string) bool { return s == "" }); {
	case len(given) != 1:
		return errors.New("give exactly one of a report's or table's name, --query and --job, as in: pgexport run orders -o orders.xlsx")
	case c.Output == "":
		return errors.New("say where to save the file, as in -o export.xlsx, or -o - for standard output")
	case c.Job != "" && !reflect.ValueOf(c.requestFlags).IsZero():
		return errors.New("--job saves a job as it was requested, so it takes no flag for its rows or file")
	case c.Parallel < 1:
		return errors.New("--parallel must be at least 1")
	}
	return nil
}

func (c *runCommand) Run(ctx context.Context) error {
	signal.Ignore(syscall.SIGPIPE) // it would leave no time to clean up

	s, err := c.connect(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	order, err := c.order(ctx, s)
	if err != nil {
		return err
	}

	out, err := openOutput(c.Output)
	if err != nil {
		return err
	}
	defer out.close()
	if isTerminal(out.file) && !order.isText() {
		return exitf(exitUsage, "this file is not text, so it is not for a terminal: give -o FILE, or pipe it")
	}

	worker, err := c.newStandIn(ctx, s, c.databaseFlags, order)
	if err != nil {
		return err
	}
	defer worker.close(ctx)

	id := order.existingJob
	if id == "" {
		// Cut short, the INSERT could leave a job that nobody knows to cancel.
		if id, err = s.Insert(context.WithoutCancel(ctx), order.Request); err != nil {
			return err
		}
	}
	job, err := follow(ctx, s.DB, id, order.label, func(ctx context.Context) error { return worker.cover(ctx, id) })
	if err != nil {
		if !job.Ended() && order.existingJob == "" {
			abandon(ctx, s, worker, id)
		}
		return err
	}

	if err := fetch(ctx, s.DB, worker.files, job, out); err != nil {
		if job.Sequence > 0 || !worker.holdsOnlyCopy(job) && !errors.Is(err, errReaderLeft) {
			remarkKept(id)
		}
		return err
	}
	return c.conclude(ctx, s, job)
}

// abandon cancels a job that nobody waits for any more.
func abandon(ctx context.Context, s *session, worker *standIn, id string) {
	switch cancelled, err := s.Cancel(context.WithoutCancel(ctx), id); {
	case err != nil:
		remark("Job %s could not be cancelled, so run `pgexport cancel %[1]s`: %v", id, err)
	case cancelled:
		remark("Job %s is cancelled.", id)
	case worker.temporary == "":
		remarkKept(id)
	}
}

func remarkKept(id string) {
	remark("Job %s has ended, and its file stays in the store. To save it: pgexport run --job %s -o FILE", id, id[:shortID])
}

// conclude tells the user what they have, and acknowledges it if they asked.
func (c *runCommand) conclude(ctx context.Context, s *session, job jobs.Job) error {
	var warnings format.Warnings
	_ = json.Unmarshal(job.Warnings, &warnings) // most jobs have none
	for _, column := range slices.Sorted(maps.Keys(warnings)) {
		for _, kind := range slices.Sorted(maps.Keys(warnings[column])) {
			remark("Warning: column %s: %s in %s", oneLine(column), strings.ReplaceAll(string(kind), "_", " "), countRows(warnings[column][kind]))
		}
	}

	feed := ""
	switch {
	case job.Sequence > 0 && c.Acknowledge:
		if err := s.Exec(context.WithoutCancel(ctx), "SELECT pgexport.acknowledge($1)", job.ID); err != nil {
			return fmt.Errorf("the file is saved, but job %s is not acknowledged: %w", job.ID, err)
		}
		feed = fmt.Sprintf("\nFile %d of the feed is acknowledged.", job.Sequence)
	case job.Sequence > 0:
		feed = fmt.Sprintf("\nFile %d of the feed stays in the store until: SELECT pgexport.acknowledge('%s');", job.Sequence, job.ID)
	}
	if !c.Quiet {
		where := c.Output
		if where == "-" {
			where = "standard output"
		}
		remark("Saved %s, %s, to %s (job %s).%s", countRows(job.RowsDone), countBytes(job.BytesDone), where, job.ID[:shortID], feed)
	}
	return nil
}
