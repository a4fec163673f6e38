package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"pgexport/sql"
)

const defaultReplicaWait = 30 * time.Second

// ErrReplicaBehind means that the source did not reach Terms.WALPosition in time.
var ErrReplicaBehind = sql.AsPassing(errors.New("the replica has not replayed the job's request yet"))

// AwaitReplay returns once the source has everything that was committed before the request, so
// that users find in their export what they saved just before they asked for it.
func (c *Conn) AwaitReplay(ctx context.Context) error {
	condition, position := c.host.hasReplayed(c.Session.Terms)
	if position == "" {
		return nil
	}
	limit := cmp.Or(c.Session.ReplicaWait, defaultReplicaWait)
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		var replayed bool
		err := c.QueryRow(ctx, "SELECT NOT pg_catalog.pg_is_in_recovery() OR "+condition, position).Scan(&replayed)
		switch {
		case err != nil:
			return fmt.Errorf("ask the source what it has replayed: %w", err)
		case replayed:
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("%w, after %s", ErrReplicaBehind, limit)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}
