package demo

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/daemon"
	"pgexport/daemon/cmd/internal/demo/shop"
	"pgexport/daemon/cmd/internal/run"
	"pgexport/daemon/cmd/internal/terminal"
	"pgexport/daemon/internal/outbox/destination"
	"pgexport/daemon/internal/web/console"
	"pgexport/jobs/queue"
	"pgexport/jobs/source/pace"
	"pgexport/sql"
	"pgexport/sql/localpg"
	"pgexport/sql/localpg/tether"
	"pgexport/sql/sample"
)

//go:embed demo.sql
var setupSQL string

// site is a throwaway installation. Its logins are dba, who owns the
// database, exporter for the daemon, and shop for the application.
type site struct {
	server   *localpg.Server
	password string
	storage  *tether.Dir
	daemon   *run.Background
	shop     *queue.DB
	owner    *queue.DB
}

func (s *site) url(login string) string { return s.server.LoginURL(login, s.password, "shop") }

func (s *site) startServer(ctx context.Context) (err error) {
	// Minimal WAL spares the load from writing each row twice.
	options := localpg.Options{Settings: []string{"wal_level=minimal", "max_wal_senders=0"}}
	if s.server, err = localpg.New(ctx, options); err != nil {
		return err
	}
	conn, err := pgx.Connect(ctx, s.server.URL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)

	s.password = rand.Text()
	for _, login := range []string{"dba", "exporter", "shop"} {
		if _, err := conn.Exec(ctx, fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", login, s.password)); err != nil {
			return err
		}
	}
	_, err = conn.Exec(ctx, "CREATE DATABASE shop OWNER dba")
	return err
}

func (s *site) install(ctx context.Context, rows int) error {
	conn, err := pgx.Connect(ctx, s.url("dba"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)

	if err := sample.LoadOrders(ctx, conn, rows); err != nil {
		return err
	}
	if err := sql.Migrate(ctx, conn); err != nil {
		return err
	}
	slowRows := min(rows, 100_000)
	_, err = conn.Exec(ctx, fmt.Sprintf(setupSQL, slowRows, max(slowRows/100, 1)))
	return err
}

func (s *site) startDaemon(ctx context.Context) (err error) {
	app, err := pgxpool.ParseConfig(s.url("shop"))
	if err != nil {
		return err
	}
	if s.shop, err = queue.Connect(app, 2); err != nil {
		return err
	}
	if s.storage, err = tether.New("store", nil, syscall.SIGTERM); err != nil {
		return err
	}
	exporter, err := pgxpool.ParseConfig(s.url("exporter"))
	if err != nil {
		return err
	}
	key := make([]byte, 32)
	rand.Read(key)
	keys, err := destination.ParseKeyring(base64.StdEncoding.EncodeToString(key))
	if err != nil {
		return err
	}
	s.daemon = run.StartBackground(daemon.Config{
		Database: exporter, Direct: exporter, Source: exporter,
		Storage: filepath.Join(s.storage.Path, "exports"), FileMode: 0o600, Workers: 4, Parallel: pace.Auto,
		HTTP: "127.0.0.1:0", Destinations: destination.Config{Keys: keys},
	})

	// Links must name the port that the daemon was given.
	for s.daemon.Failure(ctx) == nil {
		_, err := s.ask(ctx, "dba", `
			UPDATE pgexport.export_settings SET public_url = 'http://' || address
			FROM pgexport.link_servers() RETURNING public_url`)
		if !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return s.daemon.Failure(ctx)
}

// openShop sets up the example application, and connects as it.
func (s *site) openShop(ctx context.Context) (*pgxpool.Pool, error) {
	dba, err := pgx.Connect(ctx, s.url("dba"))
	if err != nil {
		return nil, err
	}
	defer dba.Close(ctx)
	if _, err := dba.Exec(ctx, shop.Setup); err != nil {
		return nil, err
	}
	return pgxpool.New(ctx, s.url("shop"))
}

// openConsole serves it until ctx ends, and returns its address.
func (s *site) openConsole(ctx context.Context) (string, error) {
	dba, err := pgxpool.ParseConfig(s.url("dba"))
	if err != nil {
		return "", err
	}
	if s.owner, err = queue.Connect(dba, 2); err != nil {
		return "", err
	}
	pages, err := console.Listen(ctx, s.owner, console.Config{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return "", err
	}
	go func() { _ = pages.Serve(ctx) }() // the demo goes on without it
	return pages.Address, nil
}

// ask runs a statement as that login would type it, and returns its one value.
func (s *site) ask(ctx context.Context, login, statement string, args ...any) (value string, err error) {
	conn, err := pgx.Connect(ctx, s.url(login))
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, statement, args...).Scan(&value)
	return value, err
}

// close undoes as much as was started.
func (s *site) close() {
	if s.daemon != nil {
		s.daemon.Stop()
	}
	if s.shop != nil {
		s.shop.Close()
	}
	if s.owner != nil {
		s.owner.Close()
	}
	if s.storage != nil {
		if err := s.storage.Close(); err != nil {
			terminal.Remark("pgexport: %v", err)
		}
	}
	if s.server != nil {
		if err := s.server.Close(); err != nil {
			terminal.Remark("pgexport: %v", err)
		}
	}
}
