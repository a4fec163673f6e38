package sql

import (
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// passingStates are the SQLSTATEs, or their beginnings, that say nothing about the request.
var passingStates = []string{
	"08",    // the connection failed; poolers use this class too
	"25P03", // idle_in_transaction_session_timeout
	"25P04", // transaction_timeout
	"40",    // a recovery conflict or a deadlock
	"53100", // the server's disk is full
	"53200", // or its memory
	"53300", // or its connections
	"55P03", // lock_timeout
	"57P",   // the server is stopping or starting, or the backend was terminated
	"72000", // snapshot too old
}

// Passing reports whether an error of the database is trouble that passes, so that the same
// request may succeed later.
func Passing(err error) bool {
	if is[passingError](err) || is[*pgconn.ConnectError](err) {
		return true
	}
	if state := State(err); state != "" {
		return slices.ContainsFunc(passingStates, func(prefix string) bool { return strings.HasPrefix(state, prefix) })
	}
	return is[*net.OpError](err) ||
		errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || errors.Is(err, pgconn.ErrConnClosed)
}

// AsPassing marks an error that passes because of where it was met: a timeout says something
// about an export's query, and nothing about a call to the job table.
func AsPassing(err error) error { return passingError{err} }

type passingError struct{ error }

func (e passingError) Unwrap() error { return e.error }

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
