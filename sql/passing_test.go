package sql_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"pgexport/sql"
)

func TestPassing(t *testing.T) {
	t.Parallel()
	for err, want := range map[error]bool{
		&net.OpError{Op: "read", Err: io.ErrClosedPipe}: true,
		sql.AsPassing(&pgconn.PgError{Code: "57014"}):   true,
		&pgconn.PgError{Code: "40001"}:                  true,
		&pgconn.PgError{Code: "40P01"}:                  true,
		&pgconn.PgError{Code: "55P03"}:                  true,
		&pgconn.PgError{Code: "57P01"}:                  true,
		&pgconn.PgError{Code: "57014"}:                  false,
		&pgconn.PgError{Code: "42501"}:                  false,
		context.DeadlineExceeded:                        false,
		errors.New("more rows than max_rows"):           false,
	} {
		if got := sql.Passing(fmt.Errorf("wrapped: %w", err)); got != want {
			t.Errorf("Passing(%v) = %v", err, got)
		}
	}
}
