package export

import (
	"context"
	"time"

	"github.com/jackc/pgerrcode"

	"pgexport/jobs/internal/livepool"
	"pgexport/sql"
)

// connect takes a connection to read on. The caller hands it to disconnect.
func (a *attempt) connect(ctx context.Context) (*conn, error) {
	return a.connectTo(ctx, a.source.readers)
}

func (a *attempt) connectTo(ctx context.Context, p *pool) (*conn, error) {
	if a.StallAfter > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, a.StallAfter, ErrStalled)
		defer cancel()
	}
	c, err := p.acquire(ctx)
	return c, causeOf(ctx, err)
}

func (a *attempt) disconnect(c *conn) {
	a.progress.ended(c)
	c.Release()
}

// watch fails the attempt if c stalls before stop is called.
//
// Silence alone proves nothing, since a sort may take an hour to give its first row. So from half
// of StallAfter on, it asks the server, and wants the same answer twice: the query may have ended
// just before the first.
func (a *attempt) watch(ctx context.Context, c *conn) (stop func()) {
	if a.StallAfter <= 0 {
		return func() {}
	}
	ctx, stop = context.WithCancel(ctx)
	go func() {
		const looks = 4
		ticker := time.NewTicker(a.StallAfter / looks)
		defer ticker.Stop()
		var last uint64
		var silent, idle int
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			step, waiting := c.wire.waiting()
			if !waiting || step != last {
				last, silent, idle = step, 0, 0
				continue
			}
			if silent >= looks-1 && idle >= 2 {
				a.fail(ErrStalled)
				return
			}
			if silent++; silent < looks/2 {
				continue
			}
			if idle++; a.mayBeWorking(ctx) {
				idle = 0
			}
		}
	}()
	return stop
}

// mayBeWorking reports whether a backend of this attempt is busy with anything but its client.
func (a *attempt) mayBeWorking(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, max(a.StallAfter/4, livepool.PingTimeout))
	defer cancel()
	var working bool
	err := a.source.control.use(ctx, func(ctx context.Context, c *conn) error {
		return c.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+ownBackends+`
			AND a.application_name = $1 AND a.wait_event_type IS DISTINCT FROM 'Client')`, a.Tag).Scan(&working)
	})
	return working || sql.State(err) == pgerrcode.TooManyConnections // a full server is alive, but cannot be asked
}
