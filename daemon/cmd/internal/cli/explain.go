package cli

import (
	"context"
	"fmt"
	"strings"

	"pgexport/daemon"
	"pgexport/daemon/cmd/internal/terminal"
	"pgexport/jobs/export"
)

type explainCommand struct {
	databaseFlags
	jsonFlag

	ID        string   `arg:"" help:"A job's id, or its first 8 characters."`
	SourceURL string   `placeholder:"URL" help:"Where the daemons read rows. Default: --database-url."`
	Parallel  parallel `default:"auto" help:"Connections that they let one large job use: a number, or auto."`
}

func (*explainCommand) Help() string {
	return `Run it with the daemon's login. It plans the job as it would run now, on a quiet source, and exports nothing.

Examples:

	pgexport explain 3f2a9c1e
	pgexport explain 3f2a9c1e --json | jq '.[].cost'`
}

func (c *explainCommand) Run(ctx context.Context) error {
	s, err := c.connect(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	if !s.Can.Daemon {
		return s.Needs("daemon", "explain")
	}
	job, err := s.Job(ctx, c.ID)
	if err != nil {
		return err
	}

	config, err := daemonFlags{databaseFlags: c.databaseFlags, SourceURL: c.SourceURL, Workers: 1, Parallel: c.Parallel}.config()
	if err != nil {
		return err
	}
	planner, closePlanner, err := daemon.OpenPlanner(config)
	if err != nil {
		return err
	}
	defer closePlanner()
	explanations, err := planner.Explain(ctx, job.ID)
	if err != nil {
		return err
	}
	if c.JSON {
		return terminal.PrintJSON(explanations)
	}
	texts := make([]string, len(explanations))
	for i, e := range explanations {
		texts[i] = explanationText(e)
	}
	_, err = fmt.Print(terminal.Printable(strings.Join(texts, "\n")))
	return err
}

func explanationText(e export.Explanation) string {
	settings := make([]string, len(e.Settings))
	for i, s := range e.Settings {
		settings[i] = s.Name + " = " + s.Value
	}
	cost := fmt.Sprintf("%.2f under the server's own settings, for about %s", e.Cost, terminal.CountRows(e.Rows))
	if e.MaxCost > 0 {
		cost += fmt.Sprintf("; max_query_cost is %.2f", e.MaxCost)
		if e.Cost > e.MaxCost {
			cost += ", so the job fails with too_costly"
		}
	}

	const indent = 10
	var text strings.Builder
	for _, field := range [][2]string{
		{"Part", e.Part}, {"SQL", e.SQL}, {"Role", e.Role}, {"Settings", strings.Join(settings, "\n")},
		{"Read as", e.Way}, {"Because", e.Why}, {"Cost", cost}, {"Plan", e.Plan}, {"Mark", e.MarkSQL},
	} {
		if name, value := field[0], field[1]; value != "" {
			fmt.Fprintf(&text, "%-*s%s\n", indent, name, strings.ReplaceAll(value, "\n", "\n"+strings.Repeat(" ", indent)))
		}
	}
	return text.String()
}
