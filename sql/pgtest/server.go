package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"pgexport/sql"
	"pgexport/sql/localpg"
)

const (
	// owner owns every test database on a server, and the schema in it.
	owner    = "test_owner"
	template = "test_template"
)

var (
	password = rand.Text()
	lastName atomic.Int64
)

func uniqueName(prefix string) string { return fmt.Sprintf("%s_%d", prefix, lastName.Add(1)) }

// A Server holds test databases.
type Server struct {
	local         *localpg.Server
	buildTemplate func() error
}

// NewServer starts a server for this test alone, which it may stop or
// replicate. Each setting is "name=value".
func NewServer(t testing.TB, settings ...string) *Server {
	t.Helper()
	return NewServerOf(t, "", settings...)
}

// NewServerOf is like NewServer, with that major version of PostgreSQL.
func NewServerOf(t testing.TB, version string, settings ...string) *Server {
	t.Helper()
	s, err := startServer(version, settings)
	must(t, err)
	t.Cleanup(func() { must(t, s.local.Close()) })
	return s
}

func startServer(version string, settings []string) (*Server, error) {
	ctx, cancel := patiently()
	defer cancel()
	defaults := []string{"max_connections=300", "wal_retrieve_retry_interval=100ms", "shared_preload_libraries=plpgsql"}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	local, err := localpg.New(ctx, localpg.Options{
		Version:  version,
		Settings: append(defaults, settings...),
		Cache:    filepath.Join(cache, "pgexport-test"),
	})
	if err != nil {
		return nil, err
	}
	s := newServer(local)
	if err := s.administer(createLogin(owner)); err != nil {
		return nil, errors.Join(err, local.Close())
	}
	return s, nil
}

func newServer(local *localpg.Server) *Server {
	s := &Server{local: local}
	s.buildTemplate = sync.OnceValue(s.migrateTemplate)
	return s
}

func createLogin(name string) string {
	return fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", pgx.Identifier{name}.Sanitize(), localpg.Secret(password))
}

// administer runs statements as the superuser, each in its own transaction.
func (s *Server) administer(statements ...string) error {
	return withConn(s.local.URL("postgres"), func(ctx context.Context, conn *pgx.Conn) error {
		for _, statement := range statements {
			if _, err := conn.Exec(ctx, statement); err != nil {
				return fmt.Errorf("%s: %w", statement, err)
			}
		}
		return nil
	})
}

func withConn(url string, use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := patiently()
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return use(ctx, conn)
}

func (s *Server) migrateTemplate() error {
	// A promoted replica has its primary's template.
	if err := s.administer("DROP DATABASE IF EXISTS "+template, "CREATE DATABASE "+template+" OWNER "+owner); err != nil {
		return err
	}
	return withConn(s.local.LoginURL(owner, password, template), sql.Migrate)
}

// New returns a fresh database with the pgexport schema.
func (s *Server) New(t testing.TB) *DB {
	t.Helper()
	must(t, s.buildTemplate())
	return s.copyDatabase(t, template)
}

// Empty returns a fresh database without the schema.
func (s *Server) Empty(t testing.TB) *DB {
	t.Helper()
	return s.copyDatabase(t, "template0")
}

func (s *Server) copyDatabase(t testing.TB, from string) *DB {
	t.Helper()
	name := uniqueName("test")
	must(t, s.administer(fmt.Sprintf("CREATE DATABASE %s OWNER %s TEMPLATE %s", name, owner, from)))
	t.Cleanup(func() {
		// This only frees space, so it may fail: the server may be stopped, and
		// DROP DATABASE waits for every backend, even another test's stalled one.
		_ = s.administer("SET statement_timeout = '1s'", "DROP DATABASE "+name+" WITH (FORCE)")
	})
	return s.open(t, name, owner)
}

// Stop shuts the server down cleanly.
func (s *Server) Stop() { s.local.Stop() }

// Crash stops the server as a power cut would, except that no file is lost.
func (s *Server) Crash() { s.local.Crash() }

// Start starts a stopped server on the port that it had.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	ctx, cancel := patiently()
	defer cancel()
	must(t, s.local.Start(ctx))
}

// Restart stops and starts the server.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Stop()
	s.Start(t)
}

// Replica starts a hot standby that streams from s until the test ends.
func (s *Server) Replica(t testing.TB) *Server {
	t.Helper()
	ctx, cancel := patiently()
	defer cancel()
	local, err := s.local.Replica(ctx)
	must(t, err)
	t.Cleanup(func() { must(t, local.Close()) })
	return newServer(local)
}

// Upgrade stops s, and returns a server that pg_upgrade has given its data.
func (s *Server) Upgrade(t testing.TB) *Server {
	t.Helper()
	local, err := s.local.Upgrade(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, local.Close()) })
	return newServer(local)
}

// Promote makes a replica a primary.
func (s *Server) Promote(t testing.TB) {
	t.Helper()
	ctx, cancel := patiently()
	defer cancel()
	must(t, s.local.Promote(ctx))
}

// PID returns the postmaster's process id, or 0 if it is stopped.
func (s *Server) PID() int { return s.local.PID() }

// Port returns the server's port on 127.0.0.1.
func (s *Server) Port() int { return s.local.Port }

// LogPath names the server's log.
func (s *Server) LogPath() string { return s.local.LogPath() }
