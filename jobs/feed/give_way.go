package feed

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"

	"pgexport/jobs/source"
	"pgexport/sql"
)

const (
	firstPause = 100 * time.Millisecond
	// lastPause is long because each try leaves its dead rows behind.
	lastPause = 10 * time.Second

	// setPatience lets a lock be waited for some tenths of deadlock_timeout.
	setPatience = `SELECT pg_catalog.set_config('lock_timeout', greatest(1, setting::integer / 10 * %d)::text, true)
		FROM pg_catalog.pg_settings WHERE name = 'deadlock_timeout'`
)

// givingWay runs work, which takes locks, until it gets them all without a long wait. In between it
// lets go of those that it has.
//
// A session looks for a deadlock only once, when it has waited for deadlock_timeout, and is then
// itself the victim. So had we waited longer, the application's next lock could cost it its
// transaction. Patience grows with each try, or a table that is never free of locks would never be marked.
func givingWay(ctx context.Context, c *source.Conn, work func() error) error {
	start := "SAVEPOINT mark;"
	for tenths, pause := 1, firstPause; ; tenths, pause = min(tenths+1, 5), min(2*pause, lastPause) {
		if _, err := c.Run(ctx, start+fmt.Sprintf(setPatience, tenths)); err != nil {
			return err
		}
		err := work()
		if err == nil {
			_, err = c.Run(ctx, "SET LOCAL lock_timeout TO DEFAULT; RELEASE mark")
			return err
		}
		if sql.State(err) != pgerrcode.LockNotAvailable {
			return err
		}
		if _, err := c.Run(ctx, "ROLLBACK TO mark"); err != nil {
			return err
		}
		start = ""
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}
