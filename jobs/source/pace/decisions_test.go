package pace_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"pgexport/jobs/source/pace"
)

var paced = pace.Rules{Pace: true}

// everyServer runs a test for each size of server, number of daemons and kind of timer, each with its own seed.
func everyServer(t *testing.T, test func(s *server, daemons int)) {
	var seed uint64
	for _, cores := range []float64{2, 8, 64} {
		for _, daemons := range []int{1, 3} {
			for _, c := range []conditions{{}, {coarse: true}, {noise: 0.03}} {
				seed++
				seed := seed
				c.cores, c.rules = cores, paced
				t.Run(fmt.Sprintf("%v cores, %d daemons, coarse %t, noise %v", cores, daemons, c.coarse, c.noise), func(t *testing.T) {
					t.Parallel()
					simulate(t, seed, c, func(s *server) { test(s, daemons) })
				})
			}
		}
	}
}

func TestAutoFillsAnIdleServerAndNoMore(t *testing.T) {
	everyServer(t, func(s *server, daemons int) {
		s.fleet(daemons, 1, pace.Auto)
		time.Sleep(10 * time.Second)
		got, usual, most := s.over(20*time.Second), float64(daemons*pace.Auto.Usual), float64(daemons*pace.Auto.Most)
		room := min(s.cores, most)
		s.want("speed", got.speed, max(0.95*min(s.cores, usual), room/3), room*1.01)
		s.want("connections", got.connections, usual*0.99, max(usual, min(most, 2*s.cores))+0.01)
	})
}

func TestExportsYieldToALoadThatComesAndGoes(t *testing.T) {
	everyServer(t, func(s *server, daemons int) {
		s.change(func() { s.load = s.cores })
		s.fleet(daemons, 2, pace.Auto)
		besideOneCopyEach := s.cores / (s.cores + float64(daemons))
		crowded := func(when string, d time.Duration) {
			got := s.over(d)
			s.want("the application's share "+when, got.kept, min(besideOneCopyEach, 0.85), 1)
			s.want("speed "+when, got.speed, 0.06, s.cores)
		}
		crowded("from the first moment", 10*time.Second)
		crowded("later", 70*time.Second)

		s.change(func() { s.load = 0 })
		time.Sleep(4 * time.Second)
		s.want("speed once it has left", s.over(6*time.Second).speed, 0.9*min(s.cores, float64(2*daemons*pace.Auto.Usual)), s.cores*1.01)

		s.change(func() { s.load = s.cores })
		time.Sleep(2 * time.Second)
		crowded("once it is back", 30*time.Second)
	})
}

func TestALargeServerHasRoomBesideItsApplication(t *testing.T) {
	for seed, c := range []conditions{{}, {coarse: true}, {noise: 0.003}, {noise: 0.01}, {noise: 0.03}, {wobble: 0.3}, {idle: 30}} {
		c.cores, c.load, c.rules = 64, 16, paced
		simulate(t, uint64(seed), c, func(s *server) {
			s.fleet(1, 1, pace.Auto)
			s.want("speed at first", s.over(2*time.Second).speed, 0.05, 0.3)
			got := s.over(time.Minute)
			s.want(fmt.Sprintf("speed with %+v", c), got.speed, 2, 8)
			s.want("the application's share", got.kept, 0.999, 1.001)
		})
	}
}

func TestAFewQueriesASecondAreCompany(t *testing.T) {
	for perSecond, want := range map[float64][2]float64{10: {1.9, 2}, 50: {0.09, 0.8}} {
		simulate(t, 1, conditions{cores: 2, load: perSecond / commitsPerCore, rules: paced}, func(s *server) {
			s.fleet(1, 4, pace.Auto)
			s.want(fmt.Sprint("speed beside ", perSecond), s.over(30*time.Second).speed, want[0], want[1])
		})
	}
}

func TestTransactionsThatPileUpAreHarm(t *testing.T) {
	simulate(t, 1, conditions{cores: 64, load: 1, waiting: 8, rules: paced}, func(s *server) {
		s.fleet(1, 1, pace.Auto)
		s.want("speed", s.over(2*time.Minute).speed, 0.09, 0.8)
	})
}

func TestConnectionsThatGainNothingAreNotOpened(t *testing.T) {
	for name, c := range map[string]conditions{"a slow disk": {disk: 1}, "a pooler": {pooled: true}} {
		c.cores, c.rules = 64, paced
		simulate(t, 1, c, func(s *server) {
			s.fleet(1, 1, pace.Auto)
			s.want("connections with "+name, s.over(30*time.Second).connections, 1.9, 2.5)
		})
	}
}

func TestTheLastConnectionsAreLeftAndGivenBack(t *testing.T) {
	for seed, parallel := range []pace.Parallel{pace.Auto, {Usual: 16, Most: 16}} {
		simulate(t, uint64(seed), conditions{cores: 64, sessions: 55, rules: paced}, func(s *server) {
			s.fleet(3, 2, parallel)
			time.Sleep(10 * time.Second)
			s.want("connections", s.over(5*time.Second).connections, 20, 25)
			s.change(func() { s.want("the most in use", float64(s.mostSlots), 0, maxSlots-lastSlots/2) })

			s.change(func() { s.sessions = 70 })
			time.Sleep(time.Second)
			s.want("connections once the application wants more", s.over(5*time.Second).connections, 6, 10)
		})
	}
}

func TestAFailedLookOpensNoConnection(t *testing.T) {
	simulate(t, 1, conditions{cores: 64, sessions: 95, rules: paced}, func(s *server) {
		s.fleet(1, 1, pace.Auto)
		s.change(func() { s.broken = errors.New("too many clients") })
		s.want("connections", s.over(5*time.Second).connections, 0.99, 1.01)
	})
}

func TestAClockThatGoesBackProlongsNoTrial(t *testing.T) {
	simulate(t, 1, conditions{cores: 64, rules: paced}, func(s *server) {
		s.fleet(1, 1, pace.Auto)
		s.change(func() { s.load = 16 })
		time.Sleep(2 * time.Second)
		s.want("speed in the trial", s.over(time.Second).speed, 0, 0.2)
		s.change(func() { s.clock = -10 * time.Minute })
		s.want("speed afterwards", s.over(40*time.Second).speed, 2, 8)
	})
}

func TestOnlyPaceAndSlowWhenSlowExports(t *testing.T) {
	const full, slowest = 2.0 / 3, pace.Slowest // beside a load that wants both cores
	for name, c := range map[string]struct {
		conditions
		want float64
	}{
		"pace off":                   {conditions{}, full},
		"slow_when false":            {conditions{rules: pace.Rules{SlowWhen: "?"}}, full},
		"slow_when true":             {conditions{rules: pace.Rules{SlowWhen: "?"}, slowWhen: true}, slowest},
		"a source that gives errors": {conditions{rules: pace.Rules{Pace: true, SlowWhen: "?"}, slowWhen: true, broken: errors.New("denied")}, full},
	} {
		c.cores, c.load = 2, 2
		simulate(t, 1, c.conditions, func(s *server) {
			s.fleet(1, 1, pace.Parallel{Usual: 1, Most: 1})
			s.want("speed with "+name, s.over(30*time.Second).speed, 0.6*c.want, 1.05*c.want)
		})
	}
}

func TestTheGovernorRestsBetweenExports(t *testing.T) {
	simulate(t, 1, crowded, func(s *server) {
		e := s.export(s.daemon(pace.Auto), 0)
		e.read(10)
		e.Close()
		s.change(func() { s.looks = 0 })
		time.Sleep(time.Minute)
		s.change(func() { s.want("looks in a minute", float64(s.looks), 20, 32) })
	})
}
