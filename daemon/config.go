package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/daemon/internal/outbox/destination"
	"pgexport/daemon/internal/templates"
	"pgexport/jobs/source/pace"
)

// Version is stamped by the build.
var Version = "dev"

// Config is what a daemon is told. What all daemons must agree on is in the
// database instead, in pgexport.export_settings.
type Config struct {
	// Database is where the job table is, and may be a transaction pooler.
	Database *pgxpool.Config
	// Direct is the same database, for LISTEN.
	Direct *pgxpool.Config
	// Source is where rows are read.
	Source *pgxpool.Config

	Storage  string
	FileMode fs.FileMode

	// Workers is how many jobs run at once, besides the small lane's.
	Workers int
	// Parallel is how many connections one large job may use.
	Parallel pace.Parallel
	// Lease is how long a silent worker keeps a job. A short one recovers sooner
	// from a crash; a long one lets exports outlast a hiccup of the database.
	Lease time.Duration
	// ProgressEvery is how often a job's row is updated. 0: once a second.
	ProgressEvery time.Duration

	// AdminHTTP is the address for metrics and health. Empty: none.
	AdminHTTP string
	// HTTP is the address for links. Empty: none.
	HTTP string
	// Templates is a directory whose files replace the built-in pages and mail.
	Templates string
	Notices   NoticeConfig

	Destinations destination.Config
	// AttachmentRoot is the directory that a report's file:// attachments must lie under. Empty: none may.
	AttachmentRoot string

	// Once stops the daemon when the queue is empty.
	Once bool
	// OnlyJob, if not nil, is the id of the one job that this daemon may run.
	OnlyJob *string

	Logger *slog.Logger
}

// impatient is true where someone waits for the command, and would rather hear of an outage.
func (c Config) impatient() bool { return c.Once || c.OnlyJob != nil }

func (c Config) probeEvery() time.Duration { return min(2*time.Second, c.Lease/6) }

// Validate finds the mistakes that would keep a daemon from starting, as far
// as that takes no connection.
func (c Config) Validate() error {
	switch {
	case c.Workers < 1:
		return errors.New("--workers must be at least 1")
	case c.Lease < time.Second:
		return errors.New("--lease must be at least 1s")
	}
	set, err := templates.Load(c.Templates)
	if err != nil {
		return fmt.Errorf("--templates: %w", err)
	}
	_, err = c.Notices.channels(nil, nil, nil, set)
	return err
}
