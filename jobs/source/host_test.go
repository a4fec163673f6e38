package source

import (
	"bytes"
	"context"
	"net"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/sql/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// windowsConn spoils the setting's value, so the server refuses it with the code that it does on Windows.
type windowsConn struct{ net.Conn }

func (c windowsConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("client_connection_check_interval")) {
		p = bytes.ReplaceAll(p, []byte("'1s'"), []byte("'-1'"))
	}
	return c.Conn.Write(p)
}

func TestHangUpsAreWatchedForWhereTheServerCan(t *testing.T) {
	t.Parallel()
	db := pgtest.Empty(t)
	for want, onWindows := range map[string]bool{"1s": false, "0": true} {
		config, err := pgxpool.ParseConfig(db.URL)
		if err != nil {
			t.Fatal(err)
		}
		if dial := config.ConnConfig.DialFunc; onWindows {
			config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dial(ctx, network, address)
				return windowsConn{conn}, err
			}
		}
		s, err := Open(config, 1)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(s.Close)

		var got string
		err = s.Rehearse(t.Context(), func(ctx context.Context, c *Conn) error {
			if _, err := c.Begin(ctx, Scope{}, BeginOptions{}); err != nil {
				return err
			}
			return c.QueryRow(ctx, "SHOW client_connection_check_interval").Scan(&got)
		})
		if got != want || err != nil {
			t.Errorf("on Windows: %v; got %q, %v", onWindows, got, err)
		}
	}
}
