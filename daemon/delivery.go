package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"pgexport/daemon/internal/notice"
	"pgexport/daemon/internal/templates"
	"pgexport/daemon/internal/web"
	"pgexport/jobs"
)

// DeliveryConfig says how files and news of them reach users. Its zero value
// serves no links and sends nothing.
type DeliveryConfig struct {
	// HTTP is the address for links.
	HTTP                      string
	WebhookURL, WebhookSecret string
	SMTPURL, MailFrom         string
	// Templates is a directory whose files replace the built-in pages and mail.
	Templates string
}

// delivery is the daemon's links server and its senders of notices.
type delivery struct {
	links    *web.Links
	listener net.Listener // nil if there are no links
	address  string
	senders  []sender
}

type sender struct {
	*notice.Sender
	kind string
	wake signal
}

// openDelivery checks the configuration and takes the port. Nothing is served
// or sent before deliver.
func (d *daemon) openDelivery(ctx context.Context) error {
	config := d.config.Delivery
	set, err := templates.Load(config.Templates)
	if err != nil {
		return fmt.Errorf("--templates: %w", err)
	}
	channels, err := config.channels(d.db, set)
	if err != nil {
		return err
	}
	for _, channel := range channels {
		wake := newSignal()
		d.delivery.senders = append(d.delivery.senders,
			sender{notice.NewSender(d.db, channel, d.log, wake.raise), channel.Kind(), wake})
	}
	if config.HTTP == "" {
		return nil
	}

	db, err := jobs.Connect(d.config.Database, 4)
	if err != nil {
		return err
	}
	if d.delivery.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", config.HTTP); err != nil {
		db.Close()
		return fmt.Errorf("--http: %w", err)
	}
	d.delivery.address = d.delivery.listener.Addr().String()
	d.delivery.links = &web.Links{
		DB: db, Store: d.store, Templates: set, Limits: web.DefaultLimits, Log: d.log, Count: d.metrics.Download,
	}
	return nil
}

func (c DeliveryConfig) channels(db *jobs.DB, set *templates.Set) ([]notice.Channel, error) {
	var channels []notice.Channel
	if c.WebhookURL != "" {
		webhook, err := notice.NewWebhook(c.WebhookURL, c.WebhookSecret)
		if err != nil {
			return nil, err
		}
		channels = append(channels, webhook)
	}
	if c.SMTPURL != "" {
		mail, err := notice.NewMail(db, c.SMTPURL, c.MailFrom, set)
		if err != nil {
			return nil, err
		}
		channels = append(channels, mail)
	}
	return channels, nil
}

func (d *delivery) close() {
	if d.listener != nil {
		_ = d.listener.Close() // serving closes it too
		d.links.DB.Close()
	}
}

func (d *delivery) wakeSenders() {
	for _, s := range d.senders {
		s.wake.raise()
	}
}

// deliver serves links and sends notices until ctx ends or finish is called.
// Only the end of ctx cuts a notice short.
func (d *daemon) deliver(ctx context.Context) (finish func()) {
	looping, stop := context.WithCancel(ctx)
	var loops sync.WaitGroup
	if d.delivery.listener != nil {
		loops.Go(func() {
			if err := d.delivery.links.Serve(looping, d.delivery.listener); err != nil {
				d.log.Error("links are no longer served", "error", err)
			}
		})
		loops.Go(func() { d.watchLinks(looping) })
	}
	for _, s := range d.delivery.senders {
		loops.Go(func() {
			d.every(looping, "looking for "+s.kind+" notices", time.Second, s.wake,
				func(context.Context) error { return s.StartDue(ctx) })
			s.Wait()
		})
	}
	loops.Go(func() {
		// Not at once: after an outage, the sender of old notices may be the next to start.
		if signal(nil).wait(looping, time.Minute) {
			d.every(looping, "pruning links", time.Hour, nil, d.pruneDelivery)
		}
	})
	return func() {
		stop()
		loops.Wait()
		if d.config.Once && ctx.Err() == nil {
			d.deliverRest(ctx)
		}
	}
}

// deliverRest is the last work of a daemon that has emptied the queue.
func (d *daemon) deliverRest(ctx context.Context) {
	failures := make([]error, len(d.delivery.senders))
	var draining sync.WaitGroup
	for i, s := range d.delivery.senders {
		draining.Go(func() { failures[i] = s.Drain(ctx) })
	}
	draining.Wait()
	if err := errors.Join(errors.Join(failures...), d.pruneDelivery(ctx)); err != nil && ctx.Err() == nil {
		d.log.Warn("delivery failed", "error", err)
	}
}

func (d *daemon) pruneDelivery(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return d.db.Exec(ctx, "SELECT pgexport.prune_delivery()")
}

// watchLinks warns once of each reason why links may not work. It keeps
// looking, since settings change and other daemons come and go.
func (d *daemon) watchLinks(ctx context.Context) {
	var known []string
	d.every(ctx, "checking public_url", d.config.Lease, nil, func(ctx context.Context) error {
		problems, err := web.Misconfigurations(ctx, d.db, jobs.LinkServer{Address: d.delivery.address, StoreID: d.worker.StoreID})
		if err != nil {
			return err
		}
		for _, problem := range problems {
			if !slices.Contains(known, problem) {
				d.log.Warn(problem)
			}
		}
		known = problems
		return nil
	})
}
