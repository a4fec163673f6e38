package pace

import (
	"context"
	"fmt"
	"time"
)

// watch is what a running Governor knows. Whatever it cannot find out is no reason to slow down.
type watch struct {
	*Governor
	controller *controller

	current Rules
	rulesAt time.Time
	slow    bool

	warnedOfLook, warnedOfQuery bool
}

// rest is a look between exports.
func (w *watch) rest(ctx context.Context) {
	w.readRules(ctx)
	w.verdict.Store(&verdict{share: 1, smallRows: w.current.SmallRows})
	if w.current.Pace {
		if census, err := w.source.Census(ctx); err == nil { // the other loops report an outage
			w.controller.inUse(time.Now(), census)
		}
	}
}

// begin is the first look of a watch.
func (w *watch) begin(ctx context.Context) {
	w.rulesAt, w.warnedOfLook, w.warnedOfQuery = time.Time{}, false, false
	w.controller.restart()
	w.decide(ctx)
}

func (w *watch) decide(ctx context.Context) {
	if time.Since(w.rulesAt) >= rulesEvery {
		w.readRules(ctx)
		w.askSlowWhen(ctx)
		w.rulesAt = time.Now()
	}
	v := verdict{share: 1, smallRows: w.current.SmallRows}
	if w.current.Pace {
		if err := w.look(ctx); err != nil {
			w.warn(ctx, &w.warnedOfLook, "cannot see the source's load, so exports are not paced", err)
			w.controller.alone()
		}
		v.share = w.controller.share
	}
	if w.slow {
		v.share = Slowest
	}
	w.verdict.Store(&v)
}

func (w *watch) readRules(ctx context.Context) {
	if rules, err := w.rules(ctx); err == nil { // the other loops report an outage
		w.current = rules
	}
}

func (w *watch) askSlowWhen(ctx context.Context) {
	if w.slow = false; w.current.SlowWhen != "" {
		var err error
		if w.slow, err = w.source.Holds(ctx, w.current.SlowWhen); err != nil {
			w.warn(ctx, &w.warnedOfQuery, "slow_when failed, and counts as false", err)
		}
	}
}

func (w *watch) look(ctx context.Context) error {
	census, err := w.source.Census(ctx)
	if err != nil {
		return fmt.Errorf("count its sessions: %w", err)
	}
	if !w.controller.inUse(time.Now(), census) {
		w.controller.alone()
		return nil
	}
	lateness, err := w.source.Lateness(ctx)
	if err != nil {
		return fmt.Errorf("time its processors: %w", err)
	}
	w.controller.beside(lateness)
	return nil
}

// warn says each thing once in a watch.
func (w *watch) warn(ctx context.Context, said *bool, message string, err error) {
	if !*said && ctx.Err() == nil {
		w.log.Warn(message, "error", err)
	}
	*said = true
}
