// Package source holds the connections to the database that rows are read from: their pools, the
// transactions and settings of an attempt, and the watch for stalls. It relies on no session
// state, so the source may be behind a transaction pooler.
package source

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/jobs/source/pace"
)

// ControlConns is how many connections a Source may open beside those that read.
const ControlConns = 1

// Source is the database that rows are read from. It is safe for concurrent use.
type Source struct {
	readers *pool
	markers *pool // apart from the readers, each of which may be waiting for one
	control *pool // watches and ends the readers' backends, so it must never wait for one of them
	login   atomic.Pointer[string]

	governor *pace.Governor
	looks    atomic.Int64
}

// Open returns a Source that reads on at most maxConns connections, and marks on one more for each
// attempt that does. It opens none until needed.
func Open(config *pgxpool.Config, maxConns int) (*Source, error) {
	readers, err := newPool(config, maxConns)
	if err != nil {
		return nil, err
	}
	control, err := newPool(config, ControlConns)
	if err != nil {
		readers.Close()
		return nil, err
	}
	markers, err := newPool(config, maxConns)
	if err != nil {
		readers.Close()
		control.Close()
		return nil, err
	}
	return &Source{readers: readers, markers: markers, control: control, governor: pace.NewGovernor()}, nil
}

// Close waits for the calls under way, and closes every connection.
func (s *Source) Close() {
	s.readers.Close()
	s.markers.Close()
	s.control.Close()
}

// Reconnect replaces every connection: the idle ones now, and the others when their calls end.
func (s *Source) Reconnect() {
	s.readers.Reset()
	s.markers.Reset()
	s.control.Reset()
}

// Stat describes the connections that read.
func (s *Source) Stat() *pgxpool.Stat { return s.readers.Stat() }

// Login returns the role that reads the source where a plan names none.
func (s *Source) Login(ctx context.Context) (string, error) {
	if login := s.login.Load(); login != nil {
		return *login, nil
	}
	var login string
	err := s.control.use(ctx, func(ctx context.Context, c *Conn) error {
		return c.QueryRow(ctx, "SELECT current_user").Scan(&login)
	})
	if err != nil {
		return "", fmt.Errorf("ask the source for its login: %w", err)
	}
	s.login.Store(&login)
	return login, nil
}

// Rehearse lends a marking connection for a transaction that is then rolled back.
func (s *Source) Rehearse(ctx context.Context, transaction func(context.Context, *Conn) error) error {
	return s.markers.lend(ctx, "pgexport check", controlTimeout, transaction)
}
