package daemon

import (
	"context"

	"pgexport/daemon/internal/loop"
	"pgexport/jobs/source"
	"pgexport/jobs/source/pace"
)

// pacer governs the sessions of sources, which all lead to one server.
func (d *daemon) pacer(sources ...*source.Source) loop.Runner {
	governor := pace.NewGovernor()
	for _, governed := range sources {
		governed.Obey(governor)
	}
	return func(ctx context.Context) {
		governor.Run(ctx, paced{sources[0], d.connections}, d.config.Parallel, d.log)
	}
}

// paced is a source as its governor sees it.
type paced struct {
	*source.Source
	pools connections
}

func (p paced) Rules(ctx context.Context) (pace.Rules, error) {
	settings, err := p.pools.db.Settings(ctx)
	return pace.Rules{Pace: settings.Pace, SlowWhen: settings.SlowWhen, SmallRows: settings.SmallRows, Daemons: settings.Daemons}, err
}

// Census adds the daemon's own commits. Any source but a replica may be the queue's server under another login.
func (p paced) Census(ctx context.Context) (pace.Census, error) {
	census, err := p.Source.Census(ctx)
	c := p.pools
	if census.OwnCommits = c.source.Commits(); !census.Replica {
		census.OwnCommits += c.claims.Commits() + c.heartbeats.Commits() + c.links.Commits() + c.db.Commits() + c.primary.Commits()
	}
	return census, err
}
