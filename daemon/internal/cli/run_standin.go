package cli

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"

	"pgexport/daemon"
	"pgexport/jobs"
	"pgexport/jobs/store"
)

type standInFlags struct {
	SourceURL string   `group:"With no daemon up" placeholder:"URL" help:"Where rows are read. Default: --database-url."`
	Storage   string   `group:"With no daemon up" placeholder:"PLACE" help:"A directory, or s3://bucket/prefix, that keeps the job's file. Default: a temporary one."`
	FileMode  fileMode `group:"With no daemon up" default:"0600" help:"Permissions of the file in --storage."`
	Parallel  int      `group:"With no daemon up" default:"2" help:"Connections that a large export may use."`
}

// standIn does one job in this process, if no daemon is up to do it.
type standIn struct {
	session *session
	config  daemon.Config
	files   store.Store // nil without --storage
	// unable is why it cannot stand in, if so.
	unable error

	running   *background
	temporary string // its store's directory, if it made one
}

// newStandIn fails if nobody could do the job now, so that none is queued in vain.
func (f standInFlags) newStandIn(ctx context.Context, s *session, database databaseFlags, o order) (*standIn, error) {
	config, err := daemonFlags{
		databaseFlags: database, SourceURL: f.SourceURL, Storage: f.Storage, FileMode: f.FileMode, Workers: 1, Parallel: f.Parallel,
	}.config()
	if err != nil {
		return nil, err
	}
	w := &standIn{session: s, config: config}
	if f.Storage != "" {
		if w.files, err = store.Open(ctx, f.Storage, fs.FileMode(f.FileMode)); err != nil {
			return nil, err
		}
	}

	const remedy = "start `pgexport serve`, or give --storage with a place that lasts"
	switch {
	case !s.access.Daemon:
		w.unable = s.needs("daemon", "no daemon is up: start `pgexport serve`. Exporting without one")
	case w.files == nil && o.report.Feed:
		w.unable = exitf(exitUsage, "no daemon is up, and %s marks its rows as sent, so its file must be kept: %s", o.report.Name, remedy)
	case w.files == nil && o.existingJob != "":
		w.unable = exitf(exitUsage, "no daemon is up, and whoever queued this job expects its file to be kept: %s", remedy)
	}
	if w.unable == nil || o.ended {
		return w, nil
	}
	if daemons, err := s.LiveDaemons(ctx); len(daemons) == 0 {
		return nil, cmp.Or(err, w.unable)
	}
	return w, nil
}

// cover starts on the job as soon as no daemon is up. If it cannot, the job
// waits for one to come back.
func (w *standIn) cover(ctx context.Context, id string) (err error) {
	switch {
	case w.running != nil:
		return w.running.failure(ctx)
	case w.unable != nil:
		return nil
	}
	if daemons, err := w.session.LiveDaemons(ctx); err != nil || len(daemons) > 0 {
		return nil //nolint:nilerr // whoever follows the job meets the same outage
	}

	w.config.OnlyJob = &id
	if w.files == nil {
		if w.temporary, err = store.MkdirTemporary(); err != nil {
			return fmt.Errorf("%w; set TMPDIR, or give --storage", err)
		}
		w.config.Storage = w.temporary
	}
	w.running = startBackground(w.config)
	return nil
}

// holdsOnlyCopy reports whether the job's file goes with this process.
func (w *standIn) holdsOnlyCopy(job jobs.Job) bool {
	return w.temporary != "" && store.IsTemporary(job.StoreID)
}

func (w *standIn) close(ctx context.Context) {
	if w.running != nil {
		w.running.stop()
	}
	if w.temporary == "" {
		return
	}
	// If this fails, any janitor expires the job when it is due.
	_ = w.session.ExpireTemporaryFiles(context.WithoutCancel(ctx), *w.config.OnlyJob)
	if err := os.RemoveAll(w.temporary); err != nil {
		remark("pgexport: %v", err)
	}
}
