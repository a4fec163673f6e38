package source

import (
	"context"
	"net"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"
)

// refusing stands in for a server that ends each login with that SQLSTATE.
func refusing(state string) func(context.Context, string, string) (net.Conn, error) {
	return func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			backend := pgproto3.NewBackend(server, server)
			if _, err := backend.ReceiveStartupMessage(); err == nil {
				backend.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: state})
				_ = backend.Flush()
			}
		}()
		return client, nil
	}
}

func TestARecoveryConflictIsNoOutage(t *testing.T) {
	t.Parallel()
	for state, outage := range map[string]bool{pgerrcode.SerializationFailure: false, pgerrcode.CannotConnectNow: true} {
		config, err := pgxpool.ParseConfig("postgres://exporter@127.0.0.1/shop?sslmode=disable")
		if err != nil {
			t.Fatal(err)
		}
		config.ConnConfig.DialFunc = refusing(state)
		s, err := Open(config, 1)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Close)
		if err := s.Probe(t.Context()); (err != nil) != outage {
			t.Errorf("a probe that meets %s gives %v", state, err)
		}
	}
}
