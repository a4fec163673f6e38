// Package daemon is the pgexport process: a loop to a file, each woken by a
// timer or a notification, around the attempts that it is running.
//
// The package is not a public interface; the command, SQL, HTTP and metrics are.
package daemon

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"pgexport/jobs"
	"pgexport/jobs/export"
	"pgexport/jobs/store"
	"pgexport/jobs/store/stores"
	"pgexport/metrics"
)

const (
	// smallLaneWorkers is two, so that a job which proves slow does not close the lane.
	smallLaneWorkers = 2
	// shutdownGrace is how long a stopping daemon tries to hand its jobs back.
	// After that their leases run out, and each costs an attempt.
	shutdownGrace = 8 * time.Second
)

type daemon struct {
	config   Config
	log      *slog.Logger
	worker   jobs.Worker
	registry *prometheus.Registry
	metrics  *metrics.Metrics

	// Claims and heartbeats have connections of their own, so that they wait for nothing else.
	claims, heartbeats, db *jobs.DB
	source, primary        *export.Source
	store                  store.Store

	attempts attempts
	delivery delivery

	wakeClaim, wakeSizer, wakeHeartbeat, wakeJanitor, wakePresence signal

	databaseUp, listenerUp atomic.Bool
}

// Run serves until ctx ends, or with Config.Once until the queue is empty. It
// returns an error only if it cannot start: later faults are waited out.
func Run(ctx context.Context, config Config) error {
	if err := config.validate(); err != nil {
		return err
	}
	d := &daemon{
		config:        config,
		log:           config.Logger,
		registry:      prometheus.NewRegistry(),
		wakeClaim:     newSignal(),
		wakeSizer:     newSignal(),
		wakeHeartbeat: newSignal(),
		wakeJanitor:   newSignal(),
		wakePresence:  newSignal(),
	}

	var err error
	if d.claims, err = jobs.Connect(config.Database, 2); err != nil {
		return err
	}
	defer d.claims.Close()
	if d.heartbeats, err = jobs.Connect(config.Database, 1); err != nil {
		return err
	}
	defer d.heartbeats.Close()
	// Each attempt may wait on a row that someone has locked, and leave two for the rest.
	if d.db, err = jobs.Connect(config.Database, config.Workers+smallLaneWorkers+2); err != nil {
		return err
	}
	defer d.db.Close()
	// The last connection is for estimates.
	readers := config.Workers*config.Parallel + smallLaneWorkers + 1
	if d.source, err = export.Open(sourceConfig(config), readers); err != nil {
		return err
	}
	defer d.source.Close()
	if d.primary, err = openPrimary(config.Database, readers); err != nil {
		return err
	}
	defer d.primary.Close()

	if err := d.claims.CheckSchema(ctx); err != nil {
		return err
	}
	if d.store, err = stores.Open(ctx, config.Storage, config.FileMode); err != nil {
		return err
	}
	d.worker = jobs.Worker{Name: workerName(), StoreID: d.store.ID(), Lease: config.Lease, OnlyJob: config.OnlyJob}

	d.metrics = metrics.New(d.registry, Version, d.state)
	d.registry.MustRegister(metrics.NewTable(d.db),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	if err := d.openDelivery(ctx); err != nil {
		return err
	}
	defer d.delivery.close()

	return d.serve(ctx)
}

func (d *daemon) serve(ctx context.Context) error {
	// Whatever the attempts need while they are handed back runs under lingering.
	lingering, stopLingering := context.WithCancel(context.WithoutCancel(ctx))
	defer stopLingering()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(shutdownGrace, stopLingering) })()

	admin, err := d.serveAdmin(ctx)
	if err != nil {
		return err
	}
	defer admin.close()

	if err := d.announceOnce(ctx); err != nil {
		return fmt.Errorf("join as a daemon, which takes pgexport.grant_access(role, 'daemon'): %w", err)
	}
	d.databaseUp.Store(true)
	d.log.Info("serving", "worker", d.worker.Name, "version", Version, "storage", d.store.Location(""),
		"http", d.delivery.address, "admin_http", admin.address)

	if d.config.Once {
		if err := d.scheduleOnce(ctx); err != nil {
			return fmt.Errorf("fire the schedules: %w", err)
		}
	}

	finishDelivery := d.deliver(ctx)
	looping, stopLoops := context.WithCancel(lingering)
	var loops sync.WaitGroup
	for _, loop := range []func(context.Context){
		d.listen, d.size, d.heartbeat, d.watchdog, d.watchBackends, d.watchPrimary, d.janitor, d.announce, d.schedule,
	} {
		loops.Go(func() { loop(looping) })
	}

	d.claim(ctx, lingering)
	d.attempts.stopAll(handBackError(jobs.Shutdown))
	d.attempts.wait()
	stopLoops()
	loops.Wait()
	finishDelivery()

	d.leave(lingering)
	d.log.Info("stopped")
	return nil
}

// leave does the last chores. Any other daemon would do them in time.
func (d *daemon) leave(ctx context.Context) {
	if !d.databaseUp.Load() {
		return
	}
	if err := d.db.Retire(ctx, d.worker.Name); err != nil {
		d.log.Warn("cannot leave export_daemons", "error", err)
	}
	chores := d.sweep
	if d.config.Once {
		chores = d.janitorOnce
	}
	if err := chores(ctx); err != nil {
		d.log.Warn("janitor failed", "error", err)
	}
}

func (d *daemon) state() metrics.State {
	return metrics.State{
		Workers:     d.config.Workers,
		WorkersBusy: d.attempts.count(jobs.RegularLane),
		SnapshotAge: d.attempts.oldestSnapshot(),
		ListenerUp:  d.listenerUp.Load(),
		DatabaseUp:  d.databaseUp.Load(),
	}
}

// workerName tells a DBA where to look. The suffix is there because every
// restart of a container has the same host name and pid.
func workerName() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s:%d:%s", host, os.Getpid(), strings.ToLower(rand.Text()[:4]))
}
