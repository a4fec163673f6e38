package run

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"pgexport/daemon/internal/exit"
	"pgexport/daemon/internal/session"
	"pgexport/daemon/internal/terminal"
	"pgexport/jobs"
)

// order is what `run` was asked for, once the database has said what the names mean.
type order struct {
	jobs.Request
	label       string
	report      jobs.Report // zero for a table or a query
	existingJob string      // if set, of the request only the format and compression are
	ended       bool        // the existing job needs no worker
}

func (o order) isText() bool {
	return (o.Format == "csv" || o.Format == "jsonl") && o.Compression == "none"
}

func (t Task) order(ctx context.Context, s *session.Session) (order, error) {
	all, err := s.Reports(ctx)
	if err != nil {
		return order{}, err
	}
	var o order
	if t.Job != "" {
		o, err = t.existingOrder(ctx, s, all)
	} else {
		o, err = t.newOrder(ctx, s, all)
	}
	switch {
	case err != nil:
		return o, err
	case t.Acknowledge && !o.report.Feed:
		return o, exit.Errorf(exit.Usage, "--acknowledge is for a feed, which is a report with mark_sql")
	case t.Acknowledge && !s.Can.App:
		return o, s.Needs("app", "--acknowledge")
	case o.ended:
		return o, nil
	}

	settings, err := s.Settings(ctx)
	if settings.Paused {
		terminal.Remark("The queue is paused, so the job waits for `pgexport resume`.")
	} else if o.report.Paused {
		terminal.Remark("The report is paused, so the job waits for `pgexport resume %s`.", o.report.Name)
	}
	return o, err
}

func (t Task) existingOrder(ctx context.Context, s *session.Session, all session.Reports) (order, error) {
	job, err := s.Job(ctx, t.Job)
	if err != nil {
		return order{}, err
	}
	if _, err := FileKindOf(t.Output, job.Format, job.Compression); err != nil {
		return order{}, exit.Errorf(exit.Usage, "%s does not fit job %s, which has the format %s and the compression %s",
			t.Output, job.ID, job.Format, job.Compression)
	}
	o := order{label: cmp.Or(job.Report, "query"), existingJob: job.ID, ended: job.Ended()}
	o.Format, o.Compression = job.Format, job.Compression
	o.report, _ = all.Find(job.Report)
	return o, nil
}

func (t Task) newOrder(ctx context.Context, s *session.Session, all session.Reports) (o order, err error) {
	o.Request, o.label = t.Request, cmp.Or(t.Name, "query")

	var isReport bool
	if o.report, isReport = all.Find(t.Name); isReport {
		if o.Report = t.Name; !s.Can.App {
			return o, s.Needs("app", "running a report")
		}
		return o, nil
	}

	if o.Query = t.Query; t.Name != "" {
		if err := o.selectTable(ctx, s, t.Name, all); err != nil {
			return o, err
		}
	}
	if !s.Can.Adhoc {
		return o, s.Needs("adhoc", "exporting a table or a query, rather than a report,")
	}
	return o, nil
}

// selectTable makes the order a query for a whole table or view.
func (o *order) selectTable(ctx context.Context, s *session.Session, name string, all session.Reports) error {
	table, err := s.FindTable(ctx, name)
	switch {
	case err != nil:
		return fmt.Errorf("look for a table %s: %w", name, err)
	case table == "" && strings.ContainsAny(name, " \n"):
		return exit.Errorf(exit.Usage, "there is no report, table or view %q; for SQL, use --query", name)
	case table == "":
		return exit.Errorf(exit.Usage, "there is no report, table or view %q; %s", name, all.Choices())
	case o.TenantID != nil || o.Filters != nil || o.Params != nil || o.OrderBy != nil:
		return exit.Errorf(exit.Usage, "%s is no report, so it takes no --tenant, --filter, --params or --order-by: "+
			"use --query 'SELECT * FROM %[1]s WHERE ...', or add a report to pgexport.export_reports", table)
	}

	columns := []string{"*"}
	if o.Columns != nil {
		columns = nil
		for _, column := range o.Columns {
			columns = append(columns, pgx.Identifier{column}.Sanitize())
		}
	}
	o.Query, o.Columns = fmt.Sprintf("SELECT %s FROM %s", strings.Join(columns, ", "), table), nil
	return nil
}
