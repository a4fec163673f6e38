package daemon

import (
	"context"

	"pgexport/jobs/source"
	"pgexport/jobs/source/pace"
)

// pacer slows the exports from one server down while they delay its other sessions.
type pacer struct{ *pace.Governor }

// newPacer governs the sessions of sources, which all lead to that server.
func newPacer(s *shared, sources ...*source.Source) pacer {
	governor := pace.NewGovernor(sources[0], func(ctx context.Context) (pace.Rules, error) {
		settings, err := s.db.Settings(ctx)
		return pace.Rules{Pace: settings.Pace, SlowWhen: settings.SlowWhen, SmallRows: settings.SmallRows}, err
	}, s.log)
	for _, governed := range sources {
		governed.Obey(governor)
	}
	return pacer{governor}
}

func (p pacer) run(ctx context.Context) { p.Run(ctx) }
