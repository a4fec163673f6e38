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

	"pgexport/daemon/cmd/internal/run"
	"pgexport/daemon/cmd/internal/session"
	"pgexport/daemon/cmd/internal/terminal"
	"pgexport/jobs/format"
	"pgexport/jobs/queue"
)

type runCommand struct {
	databaseFlags
	Request run.Request `embed:""`
	standInFlags

	Names       []string `arg:"" optional:"" name:"name" help:"A report, or else a table or view. Several reports make one workbook or zip."`
	Parts       run.JSON `placeholder:"JSON" help:"Export several reports instead, each with its own name, filters and columns."`
	Query       string   `placeholder:"SQL" help:"Export this SELECT instead, or with a report the rows whose key it returns."`
	Job         string   `placeholder:"ID" help:"Save the file of a job that exists instead, waiting for it if need be."`
	Output      string   `short:"o" placeholder:"FILE" help:"Where to save it; - is standard output. Its extension picks the format and compression."`
	Acknowledge bool     `help:"Acknowledge a feed's file once it is saved."`
	Quiet       bool     `short:"q" help:"Leave out the closing summary."`
}

func (*runCommand) Help() string {
	return `Queues a job, waits for it, and saves its file. With no daemon up, this command does the export itself. Ctrl-C cancels the job.

Examples:

	pgexport run customers -o customers.xlsx
	pgexport run orders --tenant 42 --filter status=paid -o paid.csv.gz
	pgexport run customers orders --tenant 42 -o all.xlsx
	pgexport run --query 'SELECT status, sum(total) FROM orders GROUP BY 1' -o -
	pgexport run --job 3f2a9c1e -o orders.csv`
}

func (c *runCommand) Validate() error {
	switch given := slices.DeleteFunc([]string{strings.Join(c.Names, "") + c.Query, string(c.Parts.RawMessage), c.Job}, func(s string) bool { return s == "" }); {
	case len(given) != 1:
		return errors.New("give a report's or table's name, or else --query, --parts or --job, as in: pgexport run orders -o orders.xlsx")
	case c.Output == "":
		return errors.New("say where to save the file, as in -o export.xlsx, or -o - for standard output")
	case c.Job != "" && !reflect.ValueOf(c.Request).IsZero():
		return errors.New("--job saves a job as it was requested, so it takes no flag for its rows or file")
	}
	return nil
}

type standInFlags struct {
	SourceURL string   `group:"With no daemon up" placeholder:"URL" help:"Where rows are read. Default: --database-url."`
	Storage   string   `group:"With no daemon up" placeholder:"PLACE" help:"A directory, or s3://bucket/prefix, that keeps the job's file. Default: a temporary one."`
	FileMode  fileMode `group:"With no daemon up" default:"0600" help:"Permissions of the file in --storage."`
	Parallel  parallel `group:"With no daemon up" default:"auto" help:"Connections that a large export may use: a number, or auto."`

	Secrets        string `group:"With no daemon up" placeholder:"DIR" help:"Where the JSON files are that reports name as their secret."`
	AttachmentRoot string `group:"With no daemon up" placeholder:"DIR" help:"What the file:// attachments of reports must lie under."`
}

func (c *runCommand) Run(ctx context.Context) error {
	signal.Ignore(syscall.SIGPIPE) // it would leave no time to clean up

	s, err := c.connect(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	task := run.Task{Request: c.Request, Names: c.Names, Job: c.Job, Output: c.Output, Acknowledge: c.Acknowledge}
	task.Request.Query, task.Request.Parts = c.Query, c.Parts
	task.StandIn, err = daemonFlags{
		databaseFlags: c.databaseFlags, SourceURL: c.SourceURL, Storage: c.Storage, FileMode: c.FileMode, Workers: 1, Parallel: c.Parallel,
		Secrets: c.Secrets, AttachmentRoot: c.AttachmentRoot,
	}.config()
	if err != nil {
		return err
	}
	job, err := task.Do(ctx, s)
	if err == nil {
		c.conclude(job)
	}
	return err
}

// conclude tells the user what they have.
func (c *runCommand) conclude(job queue.Job) {
	var warnings format.Warnings
	_ = json.Unmarshal(job.Warnings, &warnings) // most jobs have none
	for _, column := range slices.Sorted(maps.Keys(warnings)) {
		for _, kind := range slices.Sorted(maps.Keys(warnings[column])) {
			terminal.Remark("Warning: column %s: %s in %s", terminal.OneLine(column), strings.ReplaceAll(string(kind), "_", " "), terminal.CountRows(warnings[column][kind]))
		}
	}

	sequel := ""
	switch {
	case c.Request.Destination != "":
		sequel = fmt.Sprintf("\nA daemon delivers it to %s: see `pgexport jobs %s`.", terminal.OneLine(c.Request.Destination), job.ID[:session.ShortID])
	case job.Sequence > 0 && c.Acknowledge:
		sequel = fmt.Sprintf("\nFile %d of the feed is acknowledged.", job.Sequence)
	case job.Sequence > 0:
		sequel = fmt.Sprintf("\nFile %d of the feed stays in the store until: SELECT pgexport.acknowledge('%s');", job.Sequence, job.ID)
	}
	if !c.Quiet {
		where := c.Output
		if where == "-" {
			where = "standard output"
		}
		terminal.Remark("Saved %s, %s, to %s (job %s).%s", terminal.CountRows(job.RowsDone), terminal.CountBytes(job.BytesDone), where, job.ID[:session.ShortID], sequel)
	}
}
