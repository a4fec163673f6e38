// Package check tries all that a daemon with a given configuration would do.
package check

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"pgexport/daemon"
	"pgexport/daemon/internal/session"
	"pgexport/jobs"
	"pgexport/jobs/store"
	"pgexport/sql"
)

type verdict string

const (
	pass verdict = "ok"
	warn verdict = "warn"
	fail verdict = "fail"
)

// Finding is the result of one check.
type Finding struct {
	Check  string  `json:"check"`
	Result verdict `json:"result"`
	Detail string  `json:"detail"`
	Fix    string  `json:"fix,omitempty"`
}

// Failed reports whether the daemon would not work, rather than work badly.
func (f Finding) Failed() bool { return f.Result == fail }

type checkup struct {
	config daemon.Config
	tenant string
	note   func(check string, result verdict, detail, fix string)

	db       *jobs.DB
	settings jobs.Settings
	storeID  string // empty if the store cannot be opened
}

// Run tells found of each result, and leaves out the checks that depend on one that has failed.
func Run(ctx context.Context, config daemon.Config, tenant string, found func(Finding)) error {
	db, err := jobs.Connect(config.Database, 1)
	if err != nil {
		return err
	}
	defer db.Close()
	config.Source = config.SourceAsUsed()
	c := checkup{config: config, tenant: tenant, db: db, note: func(check string, result verdict, detail, fix string) {
		found(Finding{check, result, detail, fix})
	}}

	if err := c.config.Validate(); err != nil {
		c.note("flags", fail, err.Error(), "See `pgexport serve --help`.")
	}
	c.checkStorage(ctx)
	if c.checkDatabase(ctx) {
		c.checkListen(ctx)
		c.checkSource(ctx)
		c.checkSchedules(ctx)
		c.checkDaemons(ctx)
		c.checkLinks(ctx)
	}
	return ctx.Err()
}

func (c *checkup) checkStorage(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	files, err := store.Open(ctx, c.config.Storage, c.config.FileMode)
	if err == nil {
		c.storeID, err = files.ID(), files.Check(ctx)
	}
	if err != nil {
		c.note("storage", fail, err.Error(), "Give --storage a directory that this user may write to, "+
			"or a bucket in which the AWS credentials may put, get, list and delete.")
		return
	}
	c.note("storage", pass, "wrote, read and removed a file in "+files.Location(""), "")
}

// checkDatabase reports whether a daemon could use the job table.
func (c *checkup) checkDatabase(ctx context.Context) bool {
	server, err := c.db.Server(ctx)
	if err != nil {
		c.note("database", fail, err.Error(), "Give --database-url the primary, as postgres://user:password@host/name.")
		return false
	}
	login := server.Login
	c.note("database", pass, fmt.Sprintf("%s as %s, on PostgreSQL %s", server.Name, login, server.Version), "")

	err = c.db.CheckSchema(ctx)
	if err != nil && !denied(err) {
		c.note("schema", fail, err.Error(), "Run `pgexport migrate` as the role that owns the schema pgexport, or is to own it.")
		return false
	}
	var access jobs.Access
	if err == nil {
		c.note("schema", pass, fmt.Sprintf("at version %d or later", sql.Version()), "")
		access, err = c.db.Access(ctx)
	}
	if access.Daemon {
		c.settings, err = c.db.Settings(ctx)
	}
	switch {
	case err != nil && !denied(err):
		c.note("grants", fail, err.Error(), "")
	case err != nil || !access.Daemon:
		c.note("grants", fail, login+" lacks the daemon level", "Have the schema's owner run: "+session.Grant(login, "daemon"))
	default:
		c.note("grants", pass, login+" has the daemon level", "")
		return true
	}
	return false
}

// checkListen sends a notification, since a transaction pooler takes LISTEN with no error.
func (c *checkup) checkListen(ctx context.Context) {
	const fix = "If --database-url is a transaction pooler, give --direct-url a direct connection to the same database."
	conn, err := pgx.ConnectConfig(ctx, jobs.OnPrimary(c.config.Direct.ConnConfig))
	if err != nil {
		c.note("LISTEN", fail, err.Error(), "Give --direct-url a direct connection to the primary, or leave it out.")
		return
	}
	defer conn.Close(ctx)

	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if _, err = conn.Exec(ctx, "LISTEN pgexport_ping"); err == nil {
		err = c.db.Ping(ctx)
	}
	if err == nil {
		_, err = conn.WaitForNotification(ctx)
	}
	switch {
	case err == nil:
		c.note("LISTEN", pass, "notifications arrive", "")
	case ctx.Err() != nil:
		c.note("LISTEN", warn, "no notification arrived, so the daemon will poll, and start jobs up to a second late", fix)
	default:
		c.note("LISTEN", warn, err.Error(), fix)
	}
}
