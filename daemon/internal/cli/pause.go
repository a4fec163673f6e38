package cli

import (
	"context"
	"fmt"

	"github.com/jackc/pgerrcode"

	"pgexport/daemon/internal/exit"
	"pgexport/daemon/internal/session"
	"pgexport/daemon/internal/terminal"
	"pgexport/sql"
)

type pauseFlags struct {
	databaseFlags
	jsonFlag

	Report *string `arg:"" optional:"" help:"One report. Default: the whole queue."`
}

type pauseCommand struct{ pauseFlags }

func (*pauseCommand) Help() string {
	return `Running jobs finish, and new ones wait in the queue. Connect as the schema's owner.

Examples:

	pgexport pause
	pgexport pause orders`
}

func (c *pauseCommand) Run(ctx context.Context) error { return c.set(ctx, true) }

type resumeCommand struct{ pauseFlags }

func (*resumeCommand) Help() string {
	return `The queue and each report are paused and resumed apart. Connect as the schema's owner.

Examples:

	pgexport resume
	pgexport resume orders`
}

func (c *resumeCommand) Run(ctx context.Context) error { return c.set(ctx, false) }

func (f pauseFlags) set(ctx context.Context, paused bool) error {
	s, err := f.connect(ctx)
	if err != nil {
		return err
	}
	defer s.Close()

	report, table := "", "export_settings"
	if f.Report != nil {
		all, err := s.Reports(ctx)
		if err != nil {
			return err
		}
		report, table = *f.Report, "export_reports"
		if _, known := session.Reports(all).Find(report); !known {
			return exit.Errorf(exit.Usage, "there is no report %q; %s", report, session.Reports(all).Choices())
		}
	}
	if err := s.SetPaused(ctx, report, paused); sql.State(err) == pgerrcode.InsufficientPrivilege {
		return fmt.Errorf("%w\nConnect as the schema's owner, or have it run: GRANT UPDATE (paused) ON pgexport.%s TO %q;",
			err, table, s.Can.Login)
	} else if err != nil {
		return err
	}
	return f.printPauses(ctx, s)
}

// printPauses shows all that is paused, since either kind holds a job back.
func (f pauseFlags) printPauses(ctx context.Context, s *session.Session) error {
	settings, err := s.Settings(ctx)
	if err != nil {
		return err
	}
	all, err := s.Reports(ctx)
	if err != nil {
		return err
	}
	state := struct {
		Paused        bool     `json:"paused"`
		PausedReports []string `json:"paused_reports"`
	}{settings.Paused, []string{}}
	for _, report := range all {
		if report.Paused {
			state.PausedReports = append(state.PausedReports, report.Name)
		}
	}
	if f.JSON {
		return terminal.PrintJSON(state)
	}

	if state.Paused {
		fmt.Println("The queue is paused.")
	} else {
		fmt.Println("The queue is running.")
	}
	for _, name := range state.PausedReports {
		fmt.Printf("Report %s is paused.\n", terminal.OneLine(name))
	}
	return nil
}
