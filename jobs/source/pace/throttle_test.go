package pace_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"pgexport/jobs/source/pace"
)

var crowded = conditions{cores: 2, load: 2, rules: pace.Rules{Pace: true, SlowWhen: "?", SmallRows: 50}, slowWhen: true}

func TestASmallJobIsNotPaced(t *testing.T) {
	simulate(t, 1, crowded, func(s *server) {
		g := s.daemon(pace.Auto)
		s.keepExporting(g, pace.Auto)
		small := s.export(g, 0)
		if small.read(50); small.Slowed() || small.Share() != 1 {
			s.Error("it is slowed")
		}
		if small.read(50); !small.Slowed() || small.Share() > pace.Slowest {
			s.Error("it is not slowed once it has proved large")
		}
	})
}

func TestSlowedExportsStartOneAfterAnother(t *testing.T) {
	simulate(t, 1, crowded, func(s *server) {
		var starts [4]time.Time
		var starting sync.WaitGroup
		g := s.daemon(pace.Auto)
		for i := range starts {
			starting.Go(func() {
				e := s.export(g, 0)
				e.Expect(1e6)
				e.Start(s.ctx)
				starts[i] = time.Now()
			})
		}
		starting.Wait()
		slices.SortFunc(starts[:], time.Time.Compare)
		for i := range starts[1:] {
			s.want("seconds between starts", starts[i+1].Sub(starts[i]).Seconds(), 0.1, 1)
		}
	})
}

// Its rows come at 3 MB a second, so any limit in bytes that suits plain rows would never touch it.
func TestASlowViewIsPacedToo(t *testing.T) {
	simulate(t, 1, conditions{cores: 2, load: 2, rules: paced}, func(s *server) {
		e := s.export(s.daemon(pace.Auto), 0)
		stream, began := e.Start(s.ctx), time.Now()
		for range 250 {
			time.Sleep(rowTime)
			stream.Row(s.ctx, rowBytes/50)
		}
		s.want("its share", 250*rowTime.Seconds()/time.Since(began).Seconds(), 0.1, 0.7)
	})
}

func TestAColdStartIsNotTakenForFullSpeedForLong(t *testing.T) {
	simulate(t, 1, crowded, func(s *server) {
		stream := s.export(s.daemon(pace.Auto), 0).Start(s.ctx)
		readFor := func(d time.Duration) (share float64) {
			for began := time.Now(); time.Since(began) < d; share += rowTime.Seconds() / 10 / d.Seconds() {
				time.Sleep(rowTime / 10)
				stream.Row(s.ctx, rowBytes/10)
			}
			return share
		}
		stream.Row(s.ctx, 100)
		time.Sleep(3 * time.Second)
		readFor(45 * time.Second)
		s.want("its share", readFor(time.Minute), 0.7*pace.Slowest, 1.2*pace.Slowest)
	})
}

func TestOneConnectionOnAnIdleServerIsNotBusy(t *testing.T) {
	simulate(t, 1, conditions{cores: 2, rules: paced}, func(s *server) {
		if s.export(s.daemon(pace.Parallel{Usual: 1, Most: 1}), 0).Busy(s.ctx) {
			s.Error("its sorts would get no parallel workers")
		}
	})
}

func TestAJobAtRiskRunsFreeInTime(t *testing.T) {
	const rows, limit = int(25 * time.Second / rowTime), 100 * time.Second
	for name, tell := range map[string]func(*server, *pace.Governor) export{
		"with a good estimate": func(s *server, g *pace.Governor) export { e := s.export(g, limit); e.Expect(int64(rows)); return e },
		"with a low estimate":  func(s *server, g *pace.Governor) export { e := s.export(g, limit); e.Expect(1); return e },
		"as a part":            func(s *server, g *pace.Governor) export { e := s.export(g, time.Hour); e.BeginPart(limit); return e },
	} {
		simulate(t, 1, crowded, func(s *server) {
			e := tell(s, s.daemon(pace.Auto))
			if took := e.read(rows); took >= limit || !e.Slowed() || !e.Allows(s.ctx, 2) {
				s.Errorf("%s it took %s, and slowed is %t", name, took, e.Slowed())
			}
		})
	}
}

func TestAPauseEndsWithItsContext(t *testing.T) {
	simulate(t, 1, crowded, func(s *server) {
		e := s.export(s.daemon(pace.Auto), 0)
		e.read(60)
		ctx, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		stream, began := e.Start(ctx), time.Now()
		stream.Row(ctx, 1<<30)
		s.want("seconds paused", time.Since(began).Seconds(), 1, 1.02)
	})
}
