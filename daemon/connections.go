package daemon

import (
	"cmp"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/daemon/internal/work"
	"pgexport/jobs/queue"
	"pgexport/jobs/source"
)

// connections are a daemon's pools. None connects before it is used.
type connections struct {
	// Claims, heartbeats and links have their own, so that they wait for nothing else.
	claims, heartbeats, links, db *queue.DB
	source, primary               *source.Source
	planner                       work.Planner
}

func connect(config Config) (c connections, _ error) {
	var errs [6]error
	c.claims, errs[0] = queue.Connect(config.Database, 2)
	c.heartbeats, errs[1] = queue.Connect(config.Database, 1)
	c.links, errs[2] = queue.Connect(config.Database, 4)
	// Each attempt may wait on a row that someone has locked, and leave two for the rest.
	c.db, errs[3] = queue.Connect(config.Database, config.Workers+work.SmallLaneWorkers+2)
	// The last connection is for estimates.
	readers := config.Workers*config.Parallel.Most + work.SmallLaneWorkers + 1
	c.source, errs[4] = source.Open(config.SourceAsUsed(), readers)
	primary := config.Database.Copy()
	primary.ConnConfig = queue.OnPrimary(primary.ConnConfig)
	c.primary, errs[5] = source.Open(primary, readers)
	c.planner = work.Planner{DB: c.db, Source: c.source, Primary: c.primary, Parallel: config.Parallel.Most}
	return c, cmp.Or(errs[:]...)
}

func (c connections) close() {
	for _, pool := range []interface{ Close() }{c.primary, c.source, c.db, c.links, c.heartbeats, c.claims} {
		pool.Close()
	}
}

// OpenPlanner returns the planner of a daemon with that configuration, and what closes it.
func OpenPlanner(config Config) (work.Planner, func(), error) {
	pools, err := connect(config)
	return pools.planner, pools.close, err
}

func (c Config) hasOwnSource() bool { return c.Source.ConnString() != c.Database.ConnString() }

// SourceAsUsed keeps the source on the primary, unless it has a URL of its own. A primary that is
// demoted may keep its sessions, and exports, which only read, would go on with rows that grow stale.
func (c Config) SourceAsUsed() *pgxpool.Config {
	source := c.Source.Copy()
	if !c.hasOwnSource() {
		source.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	return source
}

// leaveDemoted is given each error of the claims' pool, which meets a demotion
// before any job can start on the new primary.
func (c connections) leaveDemoted(err error) {
	if queue.Demoted(err) {
		c.source.Reconnect()
		c.primary.Reconnect()
		c.db.Reconnect() // or the job's first call would fail, and cost an attempt
	}
}
