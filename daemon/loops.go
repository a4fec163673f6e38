package daemon

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"pgexport/daemon/internal/health"
	"pgexport/daemon/internal/lineage"
	"pgexport/daemon/internal/loop"
	"pgexport/daemon/internal/schedule"
	"pgexport/daemon/internal/templates"
	"pgexport/daemon/internal/upkeep"
	"pgexport/daemon/internal/web"
	"pgexport/daemon/internal/web/link"
	"pgexport/daemon/internal/web/portal"
	"pgexport/daemon/internal/work"
	"pgexport/jobs/queue"
	"pgexport/jobs/source"
	"pgexport/jobs/store"
	"pgexport/sql"
)

func (d *daemon) loop(name string, every time.Duration, wake loop.Signal) loop.Loop {
	return loop.Loop{Name: name, Every: every, Wake: wake, Log: d.log}
}

func (d *daemon) newListener() *work.Listener {
	return &work.Listener{
		Direct: d.config.Direct.ConnConfig, DB: d.db, PingEvery: min(5*time.Second, d.config.Lease), Changed: d.wakeAnnouncer.Raise, Log: d.log,
	}
}

func (d *daemon) newProbers() health.Probers {
	changed, file := func() { loop.Raise(d.wakeAnnouncer, d.wakeClaimer) }, store.NewProbe(d.store)
	return health.Probers{
		Source:   &health.Prober{What: queue.Source, Probe: d.source.Probe, Changed: changed, Log: d.log},
		Database: &health.Prober{What: queue.Database, Probe: d.primary.Probe, Changed: changed, Log: d.log},
		Store:    &health.Prober{What: queue.Store, Probe: file.Try, Tidy: file.Tidy, Changed: changed, Log: d.log},
	}
}

func (d *daemon) claimer() *work.Claimer {
	return &work.Claimer{
		Loop: d.loop("claim", work.PollInterval, d.listener.WakeOn("export_jobs", d.wakeClaimer)),
		DB:   d.claims, Self: d.self, Workers: d.config.Workers, Attempts: &d.attempts, Probers: d.probers,
		Once: d.config.Once, Impatient: d.config.impatient(), JobsMayWait: d.wakeEstimator.Raise, Answered: d.leaveDemoted,
		Exporter: &work.Exporter{
			Planner: d.planner, HasOwnSource: d.config.hasOwnSource(), Store: d.store, Lease: d.config.Lease,
			Origins: d.config.Destinations.Origins(d.config.AttachmentRoot),
			Probers: d.probers, ProbeEvery: d.config.probeEvery(), WakeJanitor: d.wakeJanitor.Raise, Metrics: d.metrics, Log: d.log,
		},
	}
}

// chores are the loops that go on until the last attempt has been handed back.
func (d *daemon) chores() []loop.Runner {
	lease, wakeOn := d.config.Lease, d.listener.WakeOn
	heartbeat := &work.Heartbeat{DB: d.heartbeats, Attempts: &d.attempts, Lease: lease}
	estimator := work.Estimator{Planner: d.planner, Self: d.self, Probers: d.probers, WakeClaimer: d.wakeClaimer.Raise}
	chores := []loop.Runner{
		d.listener.Run,
		d.loop("heartbeat", min(cmp.Or(d.config.ProgressEvery, time.Second), lease/5), wakeOn("pgexport_stop", loop.NewSignal())).Doing(heartbeat.Round),
		d.loop("sizing", time.Minute, d.wakeEstimator).Doing(estimator.Round),
		d.loop("watchdog", time.Second, nil).Doing(d.watchDatabase),
		d.loop("janitor", min(5*time.Second, lease/2), wakeOn("pgexport_stop", d.wakeJanitor)).Doing(d.janitor().Round),
		d.backendWatcher(d.source, d.probers.Source),
	}
	for _, p := range d.probers.All() {
		chores = append(chores, d.loop("probing the "+string(p.What), d.config.probeEvery(), nil).Doing(p.Round))
	}
	if !d.config.hasOwnSource() { // then the source shows the backends of feeds too
		return append(chores, d.pacer(d.source, d.primary))
	}
	return append(chores, d.backendWatcher(d.primary, d.probers.Database), d.pacer(d.source), d.pacer(d.primary))
}

// signer has the store vouch for the database. It goes before the loops that must not touch what is inherited.
func (d *daemon) signer(ctx context.Context) loop.Runner {
	wake := d.listener.WakeOn("pgexport_sign", loop.NewSignal())
	d.keeper = &lineage.Keeper{Loop: d.loop("sign of life", min(lineage.SignEvery, d.config.Lease/3), wake), DB: d.db, Store: d.store}
	d.keeper.Settle(ctx, d.config.Once)
	return d.keeper.Run
}

// join makes this one of the installation's daemons, and returns the chores that come with that.
func (d *daemon) join(ctx context.Context) ([]loop.Runner, error) {
	announcer := health.Announcer{DB: d.db, Lease: d.config.Lease, Listening: d.listener.Up, Probers: d.probers, Self: queue.Daemon{
		Name: d.self.Name, Version: Version, Workers: d.config.Workers, Storage: d.store.Location(""), StoreID: d.self.StoreID,
		HTTPAddress: d.linksAddress(), SendsWebhooks: d.config.Notices.WebhookURL != "", SendsMail: d.config.Notices.SMTPURL != "",
	}}
	if err := announcer.Round(ctx); err != nil {
		return nil, fmt.Errorf("join as a daemon, which takes pgexport.grant_access(role, 'daemon'): %w", err)
	}
	chores := []loop.Runner{
		d.loop("announcing", d.config.Lease/3, d.wakeAnnouncer).Doing(announcer.Round),
		d.courier(),
	}

	if keys := d.config.Destinations.Keys; len(keys) > 1 {
		chores = append(chores, d.loop("resealing", time.Hour, nil).Doing(func(ctx context.Context) error { return keys.Reseal(ctx, d.db) }))
	}

	scheduler := schedule.Scheduler{DB: d.db, Fired: d.wakeClaimer.Raise, Log: d.log}
	if !d.config.Once {
		chores = append(chores, d.loop("scheduler", time.Second, nil).Doing(scheduler.Round))
	} else if err := scheduler.Round(ctx); err != nil {
		return nil, fmt.Errorf("fire the schedules: %w", err)
	}
	return chores, nil
}

// outward are the loops that stop as soon as a shutdown begins.
func (d *daemon) outward() ([]loop.Runner, error) {
	pages, err := templates.Load(d.config.Templates)
	if err != nil {
		return nil, err
	}
	outward, err := d.noticeSenders(pages)
	outward = append(outward, func(ctx context.Context) {
		if loop.Sleep(ctx, time.Minute) { // after an outage, the sender of old notices may be the next to start
			d.loop("pruning links", time.Hour, nil).Repeat(ctx, d.db.PruneLinksAndNotices)
		}
	})
	if d.port == nil || err != nil {
		return outward, err
	}

	lookout := &link.Lookout{DB: d.db, Self: queue.LinkServer{Address: d.linksAddress(), StoreID: d.self.StoreID}, Log: d.log}
	links := &link.Links{DB: d.links, Store: d.store, Templates: pages, Limits: link.DefaultLimits, Log: d.log, Count: d.metrics.Download}
	page, err := portal.New(d.links, pages, d.config.Destinations, d.log)
	return append(outward, d.loop("checking public_url", d.config.Lease, nil).Doing(lookout.Round), func(ctx context.Context) {
		if err := web.Serve(ctx, d.port, page.Before(links), d.log); err != nil {
			d.log.Error("links are no longer served", "error", err)
		}
	}), err
}

// watchDatabase is a round of the watchdog, which also shows whether the database is up, and still this binary's.
func (d *daemon) watchDatabase(ctx context.Context) error {
	err := upkeep.Watchdog{DB: d.claims, Log: d.log, TookBack: func(job queue.TakenBack) {
		d.metrics.Reaped(job)
		loop.Raise(d.wakeClaimer, d.wakeJanitor)
	}}.Round(ctx)
	d.leaveDemoted(err)
	if ctx.Err() == nil {
		d.databaseUp.Store(err == nil)
	}
	if err != nil && !sql.Passing(err) {
		if err := d.claims.CheckSchema(ctx); queue.Outdated(err) {
			d.stop(err)
		}
	}
	return err
}

func (d *daemon) janitor() upkeep.Janitor {
	return upkeep.Janitor{DB: d.db, Store: d.store, Wake: d.wakeJanitor}
}

func (d *daemon) backendWatcher(watched *source.Source, p *health.Prober) loop.Runner {
	watcher := work.BackendWatcher{DB: d.db, Source: watched, Prober: p, Attempts: &d.attempts}
	return d.loop("watching the "+string(p.What), 500*time.Millisecond, nil).Doing(watcher.Round)
}
