package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"pgexport/jobs"
	"pgexport/jobs/export"
)

// smallLaneTime is how long a job may take before it has proved not to be small.
const smallLaneTime = 3 * time.Second

// work runs one attempt and records its outcome. ctx outlasts the attempt's own.
func (d *daemon) work(ctx context.Context, a *attempt) {
	job, began := a.job, time.Now()
	log := d.log.With("job", job.ID, "report", job.Report, "attempt", job.Attempt)
	log.Info("job started", "format", job.Format, "lane", a.lane)
	d.metrics.Started(job)

	d.conclude(ctx, log, job, d.export(a), began)
}

// export turns the job into a file, within the limits of the job and its lane.
func (d *daemon) export(a *attempt) (o outcome) {
	ctx, job := a.ctx, a.job
	defer time.AfterFunc(job.MaxDuration, func() { a.stop(fmt.Errorf("%w of %s", errTimeout, job.MaxDuration)) }).Stop()
	if a.lane == jobs.SmallLane {
		defer time.AfterFunc(smallLaneTime, func() { a.stop(handBackError(jobs.LeftSmallLane)) }).Stop()
	}

	spec, err := d.plan(ctx, job.ID)
	if ctx.Err() != nil {
		return outcome{err: context.Cause(ctx)}
	} else if err != nil {
		return outcome{err: err}
	}
	spec.Tag, spec.Key, spec.SegmentsKey = job.Tag, job.FileKey, job.SegmentsKey
	spec.MaxDuration, spec.WALPosition = job.MaxDuration, job.WALPosition
	spec.SaveCheckpoint = func(ctx context.Context, c export.Checkpoint) error { return d.saveCheckpoint(ctx, job, c) }
	spec.Publish = func(ctx context.Context, conn *pgx.Conn, result export.Result) (err error) {
		o.publishing = true
		if o.file, err = d.fileOf(job, result); err != nil {
			return err
		}
		return finishMarked(ctx, conn, job, o.file)
	}

	limitedByLane := a.lane == jobs.SmallLane && (spec.MaxRows == 0 || job.SmallRows < spec.MaxRows)
	if limitedByLane {
		spec.MaxRows, spec.Parallel = job.SmallRows, 1
	}

	result, err := d.sourceOf(spec.Plan).Run(ctx, spec, d.store, &a.progress)
	switch {
	case errors.Is(err, export.ErrTooManyRows) && limitedByLane:
		o.err = handBackError(jobs.LeftSmallLane)
	case errors.Is(err, export.ErrSourceRewritten):
		o.err = handBackError(jobs.SourceRewritten)
	case err != nil:
		o.err = err
	default:
		o.file, o.err = d.fileOf(job, result)
	}
	return o
}

func (d *daemon) fileOf(job *jobs.Claim, result export.Result) (jobs.File, error) {
	warnings, err := json.Marshal(result.Warnings)
	return jobs.File{
		Location: d.store.Location(job.FileKey), SHA256: result.SHA256,
		Rows: result.Rows, Bytes: result.Bytes, AsOf: result.AsOf, Warnings: warnings,
	}, err
}

// plan returns the part of a job's Spec that does not depend on a claim.
func (d *daemon) plan(ctx context.Context, id string) (export.Spec, error) {
	spec := export.Spec{Parallel: d.config.Parallel, StallAfter: d.config.Lease}
	reader, sourceErr := d.source.Login(ctx)
	details, err := d.db.Details(ctx, id, reader)
	if err != nil {
		return spec, cmp.Or[error](sourceErr, planError{err})
	}
	if err := json.Unmarshal(details.Plan, &spec.Plan); err != nil {
		return spec, fmt.Errorf("read the plan: %w", err)
	}
	if sourceErr != nil && spec.Plan.Mark == nil { // a feed does not need the source
		return spec, sourceErr
	}
	if json.Unmarshal(details.Checkpoint, &spec.Checkpoint) != nil {
		spec.Checkpoint = nil // there is none, or it is another release's: start over
	}
	if spec.Plan.MaxRows != nil {
		spec.MaxRows = *spec.Plan.MaxRows
	}
	spec.EntryName = details.EntryName
	return spec, nil
}

func (d *daemon) saveCheckpoint(ctx context.Context, job *jobs.Claim, c export.Checkpoint) error {
	checkpoint, err := json.Marshal(c)
	if err != nil {
		return err
	}
	held, err := d.db.SaveCheckpoint(ctx, job, checkpoint)
	if err == nil && !held {
		return errLeaseLost
	}
	return err
}
