package source

import (
	"context"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"pgexport/sql"
)

// Probe finds out whether the server takes a new connection and answers on it, which a pooler
// without a server does not. Idle connections go first: they may be what fills the server.
func (s *Source) Probe(ctx context.Context) error {
	s.readers.Reset()
	s.markers.Reset()
	// A replica that is catching up cancels whatever is in its way, even a login. That is an answer.
	if err := s.pingAnew(ctx); sql.State(err) != pgerrcode.SerializationFailure {
		return err
	}
	return nil
}

func (s *Source) pingAnew(ctx context.Context) error {
	conn, err := pgx.ConnectConfig(ctx, s.control.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Ping(ctx)
}
