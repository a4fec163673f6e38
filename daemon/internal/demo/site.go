package demo

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/daemon"
	"pgexport/daemon/internal/run"
	"pgexport/daemon/internal/terminal"
	"pgexport/jobs"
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
	server    *localpg.Server
	password  string
	storage   *tether.Dir
	daemon    *run.Background
	dba, shop *jobs.DB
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
	if s.dba, err = s.connect("dba"); err != nil {
		return err
	}
	if s.shop, err = s.connect("shop"); err != nil {
		return err
	}
	if s.storage, err = tether.New("store", nil, syscall.SIGTERM); err != nil {
		return err
	}
	exporter, err := pgxpool.ParseConfig(s.url("exporter"))
	if err != nil {
		return err
	}
	s.daemon = run.StartBackground(daemon.Config{
		Database: exporter, Direct: exporter, Source: exporter,
		Storage: filepath.Join(s.storage.Path, "exports"), FileMode: 0o600, Workers: 4, Parallel: 2,
		Delivery: daemon.DeliveryConfig{HTTP: "127.0.0.1:0"},
	})

	// Links must name the port that the daemon was given.
	for s.daemon.Failure(ctx) == nil {
		set, err := jobs.Call[struct{ PublicURL string }](ctx, s.dba, `
			UPDATE pgexport.export_settings SET public_url = 'http://' || address
			FROM pgexport.link_servers() RETURNING public_url`)
		if err != nil || len(set) > 0 {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return s.daemon.Failure(ctx)
}

func (s *site) connect(login string) (*jobs.DB, error) {
	config, err := pgxpool.ParseConfig(s.url(login))
	if err != nil {
		return nil, err
	}
	return jobs.Connect(config, 2)
}

// close undoes as much as was started.
func (s *site) close() {
	if s.daemon != nil {
		s.daemon.Stop()
	}
	for _, db := range []*jobs.DB{s.dba, s.shop} {
		if db != nil {
			db.Close()
		}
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
