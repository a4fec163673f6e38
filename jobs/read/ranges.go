package read

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"pgexport/jobs/source"
)

// A cutter cuts a query's rows into consecutive ranges.
type cutter interface {
	// next finds where a range of about size n ends, or nil if it is the last.
	next(ctx context.Context, tx *source.Tx, after key, n int) (key, error)
	// selects returns the SELECTs that, one after another, give the rows in (after, upTo].
	selects(after, upTo key) []string
}

// ranges reads consecutive ranges on several connections, and writes their rows to a sink in
// order. Memory is bounded by the window, which has room for the ranges that are under way or
// waiting for their turn: the more connections, the smaller each range.
type ranges struct {
	cutter
	sink       Sink
	definition *source.Definition
	mayGiveUp  bool // and leave the rows behind after unread, if ranges are wasteful

	// written is called when the sink has every row up to a key, and more may follow.
	written func(ctx context.Context, upTo key) error

	window *semaphore.Weighted
	queue  chan *batch // in order
	gauge  gauge

	turn  sync.Mutex  // held while cutting a range
	after key         // where the next range starts
	done  atomic.Bool // the last range has been cut
}

// A reader calls reserve and then read until either says that no more is needed. It may not get
// to read at all, as when a pooler has no server connection for it: so until it has a transaction
// to read in, it waits only as long as wanted lasts.
type reader func(ctx, wanted context.Context) error

// helper makes the reader of the attempt's nth connection. read is called whenever it has one, and
// asks stay before each range.
func (r *ranges) helper(session *source.Session, n int, read func(ctx, wanted context.Context, c *source.Conn, stay func() bool) error) reader {
	return func(ctx, wanted context.Context) error {
		return session.Help(wanted, n, func(c *source.Conn, stay func() bool) error {
			r.gauge.helpers.Add(1)
			defer r.gauge.helpers.Add(-1)
			return read(ctx, wanted, c, stay)
		})
	}
}

// always is the stay of the first reader.
func always() bool { return true }

// run returns when the sink has the rows of every range that was cut, and every reader has returned.
func (r *ranges) run(ctx context.Context, session *source.Session, readers []reader) error {
	r.window = semaphore.NewWeighted(windowBytes)
	r.queue = make(chan *batch, max(len(readers), 2)+2)

	var group errgroup.Group
	start := func(work func() error) { group.Go(func() error { return orFail(session, work()) }) }
	wanted, finish := context.WithCancel(ctx)
	for _, read := range readers {
		start(func() error { return read(ctx, wanted) })
	}
	start(func() error {
		defer finish()
		return r.write(ctx)
	})
	return group.Wait()
}

// orFail ends the whole attempt on an error, since only that interrupts a write to the store.
func orFail(session *source.Session, err error) error {
	if err != nil {
		session.Fail(err)
	}
	return err
}

// reserve waits for a range's room in the window, and returns it; or 0, if no more is needed.
func (r *ranges) reserve(wanted context.Context) (room int64) {
	room = r.gauge.room()
	if r.done.Load() || r.window.Acquire(wanted, room) != nil || r.done.Load() {
		return 0
	}
	return room
}

// read copies the next range into a batch, which the caller closes once its rows can be trusted.
// It returns nil if no range is left.
func (r *ranges) read(ctx context.Context, tx *source.Tx, room int64) (*batch, error) {
	b, err := r.cut(ctx, tx, room)
	if b == nil {
		return nil, err
	}
	started := time.Now()
	add := func(row []byte) error {
		if b.bytes == 0 {
			b.firstRowTime = time.Since(started)
		}
		return b.add(ctx, row)
	}
	if err := scan(ctx, tx, r.sink, add, r.selects(b.after, b.upTo)...); err != nil {
		return nil, err
	}
	b.copyTime = time.Since(started)
	r.gauge.note(b.outcome)
	return b, r.definition.Confirm(ctx, tx)
}

// cut finds where the next range ends, and queues a batch for it.
func (r *ranges) cut(ctx context.Context, tx *source.Tx, room int64) (*batch, error) {
	r.turn.Lock()
	defer r.turn.Unlock()
	if r.done.Load() {
		return nil, nil
	}
	if r.mayGiveUp && r.gauge.wasteful() {
		r.end()
		return nil, nil
	}
	b := newBatch(room)
	b.after, b.span = r.after, r.gauge.nextSpan()
	started := time.Now()
	var err error
	if b.upTo, err = r.next(ctx, tx, b.after, b.span); err != nil {
		return nil, err
	}
	b.findTime = time.Since(started)
	r.after = b.upTo
	r.queue <- b // never blocks: the caller has a place in the window
	if b.upTo == nil {
		r.end()
	}
	return b, nil
}

func (r *ranges) end() {
	r.done.Store(true)
	close(r.queue)
}

func (r *ranges) write(ctx context.Context) error {
	for {
		var b *batch
		select {
		case b = <-r.queue:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if b == nil {
			return nil
		}
		if err := b.drain(ctx, r.sink.WriteRow); err != nil || b.upTo == nil {
			return err
		}
		r.window.Release(b.size)
		if r.written != nil {
			if err := r.written(ctx, b.upTo); err != nil {
				return err
			}
		}
	}
}
