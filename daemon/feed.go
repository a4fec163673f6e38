package daemon

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/jobs"
	"pgexport/jobs/export"
)

// openPrimary returns the job table's database as a source.
func openPrimary(database *pgxpool.Config, maxConns int) (*export.Source, error) {
	database = database.Copy()
	database.ConnConfig = jobs.OnPrimary(database.ConnConfig)
	return export.Open(database, maxConns)
}

// sourceOf returns where a plan is read. A replica could still show rows that the last job marked.
func (d *daemon) sourceOf(plan export.Plan) *export.Source {
	if plan.Mark != nil {
		return d.primary
	}
	return d.source
}

// watchPrimary is watchBackends for marking jobs, unless the source shows their backends too.
func (d *daemon) watchPrimary(ctx context.Context) {
	if d.config.Source.ConnString() != d.config.Database.ConnString() {
		d.watch(ctx, "watching the primary", d.primary)
	}
}

// finishMarked sets a job done in the transaction that has marked its rows. Any other outcome is
// an error, which rolls that back.
func finishMarked(ctx context.Context, conn *pgx.Conn, job *jobs.Claim, file jobs.File) error {
	switch status, err := jobs.FinishMarked(ctx, conn, job, file); {
	case err != nil || status == jobs.Done:
		return err
	case status == jobs.Cancelled:
		return handBackError(jobs.Cancel)
	default:
		return errLeaseLost
	}
}

// MarkCheck is the outcome of trying one report's mark_sql.
type MarkCheck struct {
	Report string
	Err    error // nil if nothing stands in its way
}

// CheckMarks tries every marking report as the database's login, and changes nothing.
func CheckMarks(ctx context.Context, database *pgxpool.Config) ([]MarkCheck, error) {
	db, err := jobs.Connect(database, 1)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	primary, err := openPrimary(database, 1)
	if err != nil {
		return nil, err
	}
	defer primary.Close()

	trials, err := db.MarkTrials(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the marking reports: %w", err)
	}
	checks := make([]MarkCheck, len(trials))
	for i, trial := range trials {
		var plan export.Plan
		if err := json.Unmarshal(trial.Plan, &plan); err != nil {
			return nil, fmt.Errorf("read the plan: %w", err)
		}
		checks[i] = MarkCheck{trial.Report, primary.TryMark(ctx, plan)}
	}
	return checks, nil
}
