package daemon

import (
	"errors"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"pgexport/jobs"
	"pgexport/jobs/export"
	"pgexport/jobs/feed"
	"pgexport/jobs/format"
	"pgexport/jobs/output"
	"pgexport/jobs/read"
	"pgexport/jobs/store"
	"pgexport/sql"
)

var (
	errLeaseLost = errors.New("the worker could not renew its lease")
	errNoSource  = sql.AsPassing(errors.New("the source is out of reach"))
	errTimeout   = errors.New("the export ran past its max_duration")
)

// handBackError stops an attempt at no cost to its job.
type handBackError jobs.Reason

func (h handBackError) Error() string { return "handed back: " + string(h) }

// planError came from the job table while it translated the request. From the
// source, the same SQLSTATE could mean anything.
type planError struct{ error }

func (e planError) Unwrap() error { return e.error }

// errorCode names the cause of a failed attempt.
func errorCode(job *jobs.Claim, err error) jobs.ErrorCode {
	_, handedBack := errors.AsType[handBackError](err)
	_, planning := errors.AsType[planError](err)
	_, storing := errors.AsType[*store.Error](err)
	_, beyondFormat := errors.AsType[*format.LimitError](err)

	switch {
	case err == nil:
		return ""
	case handedBack: // it counts only for a job that has been handed back too often
		return jobs.DatabaseUnavailable
	case errors.Is(err, errLeaseLost):
		return jobs.WorkerLost
	case errors.Is(err, errTimeout), errors.Is(err, export.ErrPartTimeout):
		return jobs.Timeout
	case errors.Is(err, output.ErrTooManyRows):
		return jobs.TooManyRows
	case errors.Is(err, export.ErrTooCostly):
		return jobs.TooCostly
	case errors.Is(err, read.ErrNullKey):
		return jobs.ReportBroken
	case storing:
		return jobs.StorageFailed
	case beyondFormat:
		return jobs.InvalidRequest
	case sql.Passing(err):
		return jobs.DatabaseUnavailable
	case errors.Is(err, feed.ErrMarkFailed) && jobs.Demoted(err):
		return jobs.DatabaseUnavailable
	case errors.Is(err, feed.ErrMarkFailed):
		return jobs.MarkFailed
	}

	switch sql.State(err) {
	case pgerrcode.InsufficientPrivilege:
		return jobs.PermissionDenied
	case pgerrcode.InvalidParameterValue:
		if planning {
			return jobs.InvalidRequest
		}
	case pgerrcode.ObjectNotInPrerequisiteState:
		if planning {
			return jobs.ReportBroken
		}
	case pgerrcode.UndefinedTable, pgerrcode.UndefinedColumn, pgerrcode.UndefinedFunction, pgerrcode.InvalidSchemaName:
		if _, inPart := errors.AsType[*export.PartError](err); job.Report != "" || inPart {
			return jobs.ReportBroken
		}
	}
	return jobs.QueryFailed
}

// tookTooLong reports whether a quicker attempt might have been spared the error. A replica reports
// a recovery conflict as a serialization failure or, over a buffer pin, as a deadlock.
func tookTooLong(err error) bool {
	switch sql.State(err) {
	case pgerrcode.SerializationFailure, pgerrcode.DeadlockDetected, pgerrcode.SnapshotTooOld:
		return !errors.Is(err, feed.ErrMarkFailed)
	}
	return errors.Is(err, errTimeout) || errors.Is(err, export.ErrPartTimeout)
}

// loggable leaves out the server's message, which can quote a row.
func loggable(err error) string {
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); !connecting && sql.State(err) != "" {
		return "SQLSTATE " + sql.State(err)
	}
	return err.Error()
}
