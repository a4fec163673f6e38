package cli

import (
	"context"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"pgexport/daemon"
	"pgexport/daemon/internal/outbox/destination"
	"pgexport/jobs/source/pace"
)

// daemonFlags say where a daemon reads and writes, and how much at once.
type daemonFlags struct {
	databaseFlags

	DirectURL string        `placeholder:"URL" help:"For LISTEN, where --database-url is a pooler."`
	SourceURL string        `placeholder:"URL" help:"Where rows are read: a replica, or a read-only login. Default: --database-url."`
	Storage   string        `default:"./exports" help:"A directory, or s3://bucket/prefix."`
	FileMode  fileMode      `default:"0600" help:"Permissions of the files in a directory."`
	Workers   int           `default:"4" help:"Jobs at once, besides small ones."`
	Parallel  parallel      `default:"auto" help:"Connections that one large job may use: a number, or auto."`
	Lease     time.Duration `default:"30s" help:"How long a silent worker keeps a job."`

	Secrets         string `placeholder:"DIR" help:"Where the JSON files are that destinations and reports name as their secret."`
	DestinationRoot string `placeholder:"DIR" help:"What file:// destinations must lie under. Default: none are allowed."`
	AttachmentRoot  string `placeholder:"DIR" help:"What the file:// attachments of reports must lie under. Default: none are allowed."`

	SecretKeyFile string         `placeholder:"FILE" help:"Keys that seal the secrets of destinations that customers enter."`
	AllowNetwork  []netip.Prefix `placeholder:"CIDR" help:"A private network that customers' destinations may lie in."`
}

func (f daemonFlags) config() (daemon.Config, error) {
	config := daemon.Config{
		Storage: f.Storage, FileMode: fs.FileMode(f.FileMode),
		Workers: f.Workers, Parallel: pace.Parallel(f.Parallel), Lease: f.Lease, AttachmentRoot: f.AttachmentRoot,
		Destinations: destination.Config{Secrets: f.Secrets, Root: f.DestinationRoot, FileMode: fs.FileMode(f.FileMode), Networks: f.AllowNetwork},
	}
	var err error
	if config.Destinations.Keys, err = destination.ReadKeyring(f.SecretKeyFile); err != nil {
		return config, fmt.Errorf("--secret-key-file: %w", err)
	}
	if config.Database, err = f.database(); err != nil {
		return config, err
	}
	if config.Direct, err = f.connection("--direct-url", f.DirectURL); err != nil {
		return config, err
	}
	config.Source, err = f.connection("--source-url", f.SourceURL)
	return config, err
}

// linkAndNoticeFlags say how files, and news of them, reach users.
type linkAndNoticeFlags struct {
	HTTP          string `name:"http" default:"127.0.0.1:8080" help:"Address for download links. Empty: none."`
	WebhookURL    string `placeholder:"URL" help:"Where to POST when a job ends."`
	WebhookSecret string `placeholder:"whsec_KEY" help:"Signs webhooks: a key in base64."`
	SMTPURL       string `name:"smtp-url" placeholder:"URL" help:"Mail server for notify_email: smtp://user:password@host, or smtps://."`
	MailFrom      string `placeholder:"ADDRESS" help:"Whom mail comes from."`
	Templates     string `placeholder:"DIR" help:"Files that replace the built-in pages and mail."`
}

func (f linkAndNoticeFlags) addTo(config *daemon.Config) {
	config.HTTP, config.Templates = f.HTTP, f.Templates
	config.Notices = daemon.NoticeConfig{WebhookURL: f.WebhookURL, WebhookSecret: f.WebhookSecret, SMTPURL: f.SMTPURL, MailFrom: f.MailFrom}
}

type serveCommand struct {
	daemonFlags
	linkAndNoticeFlags
	logFlags

	AdminHTTP string `name:"admin-http" default:"127.0.0.1:9466" help:"Address for /metrics, /healthz and /readyz. Empty: none."`
	Migrate   bool   `help:"Install or upgrade the schema first."`
	Once      bool   `help:"Empty the queue, then exit. Opens no port."`
}

func (*serveCommand) Help() string {
	return `SIGTERM hands running jobs back within seconds, at no cost in attempts.

Examples:

	pgexport serve --database-url postgres://exporter@db/shop --storage /var/lib/pgexport
	pgexport serve --source-url postgres://exporter@replica/shop --storage s3://bucket/exports
	pgexport serve --migrate --once`
}

func (c *serveCommand) Run(ctx context.Context) error {
	config, err := c.config()
	if err != nil {
		return err
	}
	config.Logger, config.Once = c.logger(), c.Once
	config.AdminHTTP = c.AdminHTTP
	c.addTo(&config)
	if c.Once {
		config.AdminHTTP, config.HTTP = "", ""
	}

	if c.Migrate {
		if err := migrate(ctx, config.Database); err != nil {
			return err
		}
	}
	takeSpareThreads()
	collectSooner()
	return daemon.Run(ctx, config)
}

// takeSpareThreads keeps claims, heartbeats and small jobs quick on a host with few cores. In Go's
// own queue, each of their round trips waits behind all the compression; the kernel wakes them first.
func takeSpareThreads() {
	const minThreads = 8
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < minThreads {
		runtime.GOMAXPROCS(minThreads)
	}
}

// collectSooner keeps the process near the size of its buffers, where by default garbage would
// double it. Rows make no garbage and buffers hold no pointers, so collections are rare and cheap.
func collectSooner() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
}
