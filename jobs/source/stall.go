package source

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"pgexport/jobs/internal/livepool"
	"pgexport/sql"
)

// ErrStalled means that a connection to the source passed nothing for Terms.StallAfter.
var ErrStalled = sql.AsPassing(errors.New("the connection to the source has stalled"))

// Watch fails the attempt if c stalls before it is closed.
//
// Silence alone proves nothing, since a sort may take an hour to give its first row. So from half
// of StallAfter on, it asks the server, and wants the same answer twice: the query may have ended
// just before the first.
func (c *Conn) Watch(ctx context.Context) {
	s := c.Session
	c.wire.time.Store(&s.activity.time)
	if s.StallAfter <= 0 {
		return
	}
	ctx, c.unwatch = context.WithCancel(ctx)
	go func() {
		const looks = 4
		ticker := time.NewTicker(s.StallAfter / looks)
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
				s.Fail(ErrStalled)
				return
			}
			if silent++; silent < looks/2 {
				continue
			}
			if idle++; s.mayBeWorking(ctx) {
				idle = 0
			}
		}
	}()
}

// mayBeWorking reports whether a backend of this attempt is busy with anything but its client.
func (s *Session) mayBeWorking(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, max(s.StallAfter/4, livepool.PingTimeout))
	defer cancel()
	working, err := askAsLogin(ctx, s.source, pgx.RowTo[int32], `SELECT a.pid FROM `+ownBackends+`
		AND a.application_name = $1 AND a.wait_event_type IS DISTINCT FROM 'Client'`, s.Tag)
	return len(working) > 0 || sql.State(err) == pgerrcode.TooManyConnections // a full server is alive, but cannot be asked
}

// wire is a socket that shows whether it is being waited on. That tells a silent server from a
// slow store, which keeps us from reading at all.
type wire struct {
	net.Conn

	// steps counts the starts and ends of reads and writes, so it is odd during one.
	steps atomic.Uint64
	time  atomic.Pointer[timesheet] // of the attempt that watches it
}

func (w *wire) Read(p []byte) (int, error) {
	w.steps.Add(1)
	defer w.steps.Add(1)
	if time := w.time.Load(); time != nil {
		time.reading(+1)
		defer time.reading(-1)
	}
	return w.Conn.Read(p)
}

func (w *wire) Write(p []byte) (int, error) {
	w.steps.Add(1)
	defer w.steps.Add(1)
	return w.Conn.Write(p)
}

// waiting reports whether a read or write is under way. The same step means the same one.
func (w *wire) waiting() (step uint64, waiting bool) {
	step = w.steps.Load()
	return step, step%2 == 1
}
