package cli

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strconv"

	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/daemon/cmd/internal/session"
	"pgexport/daemon/internal/dburl"
	"pgexport/jobs/source/pace"
)

// databaseFlags are shared by every subcommand that needs the job table.
type databaseFlags struct {
	DatabaseURL string `placeholder:"URL" help:"Where the job table is; may be a transaction pooler. Default: DATABASE_URL, then the PG* variables."`
}

func (f databaseFlags) database() (*pgxpool.Config, error) {
	return f.connection("--database-url", "")
}

func (f databaseFlags) connect(ctx context.Context) (*session.Session, error) {
	config, err := f.database()
	if err != nil {
		return nil, err
	}
	return session.Open(ctx, config)
}

// connection parses the URL of a flag that defaults to the database's.
func (f databaseFlags) connection(flag, url string) (*pgxpool.Config, error) {
	config, err := dburl.Parse(cmp.Or(url, f.DatabaseURL, os.Getenv("DATABASE_URL")))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return config, nil
}

type logFlags struct {
	LogFormat string     `enum:"text,json" default:"text" help:"text or json."`
	LogLevel  slog.Level `default:"info" help:"debug, info, warn or error."`
}

func (f logFlags) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// fileMode is read as chmod reads it: in octal, with or without a leading zero.
type fileMode fs.FileMode

func (m *fileMode) UnmarshalText(text []byte) error {
	mode, err := strconv.ParseUint(string(text), 8, 9)
	if err != nil || mode&0o400 == 0 {
		return fmt.Errorf("%q is not an octal mode that the owner can read, such as 0640", text)
	}
	*m = fileMode(mode)
	return nil
}

type parallel pace.Parallel

func (p *parallel) UnmarshalText(text []byte) error {
	if string(text) == "auto" {
		*p = parallel(pace.Auto)
		return nil
	}
	n, err := strconv.Atoi(string(text))
	if err != nil || n < 1 {
		return fmt.Errorf("%q is neither auto nor a number of at least 1", text)
	}
	*p = parallel{Usual: n, Most: n}
	return nil
}
