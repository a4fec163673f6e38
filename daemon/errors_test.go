package daemon

import (
	"fmt"
	"io"
	"net"
	"testing"

	"pgexport/jobs"
	"pgexport/jobs/output"
	"pgexport/jobs/source"
	"pgexport/jobs/store"
)

func TestErrorCodeTellsTheDatabaseFromTheStore(t *testing.T) {
	t.Parallel()
	reset := &net.OpError{Op: "read", Err: io.ErrClosedPipe}
	for err, want := range map[error]jobs.ErrorCode{
		reset:                    jobs.DatabaseUnavailable,
		source.ErrStalled:        jobs.DatabaseUnavailable,
		source.ErrReplicaBehind:  jobs.DatabaseUnavailable,
		&store.Error{Err: reset}: jobs.StorageFailed,
		output.ErrTooManyRows:    jobs.TooManyRows,
	} {
		if got := errorCode(new(jobs.Claim), fmt.Errorf("wrapped: %w", err)); got != want {
			t.Errorf("%v gave %s", err, got)
		}
	}
}
