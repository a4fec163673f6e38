package read

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"pgexport/jobs/source"
)

const (
	// A range aims at rangeBytes and rangeTime, whichever comes first. Smaller ranges cost more
	// planning; larger ones cost memory and, in a keyset export, longer transactions.
	rangeBytes = 2 << 20
	rangeTime  = 500 * time.Millisecond

	firstRangeRows = 16 // nothing is known yet of how wide or how slow rows are
	maxRangeRows   = 200_000
	maxRangeGrowth = 8
)

// rangeSettings keep each range on the key's index. The planner sees one range at a time, so it
// would count as random reads the pages that the ranges before have already brought in.
var rangeSettings = []source.Setting{{Name: "random_page_cost", Value: "0"}}

// ranges reads consecutive ranges of the key on several connections, and writes their rows to a
// sink in order. Memory is bounded by the window, the number of ranges that may be under way or
// waiting for their turn, and by what a batch may hold.
type ranges struct {
	keys *keyspace
	sink Sink

	// step finds the key about n rows after another, or nil if there are fewer.
	step func(ctx context.Context, tx *source.Tx, after key, n int) (key, error)
	// limit holds for the rows of the last range, which has no end of its own.
	limit string
	// written is called when the sink has every row up to a key, and more may follow.
	written func(ctx context.Context, upTo key) error

	window chan struct{}
	queue  chan *batch // in key order

	turn  sync.Mutex   // held while cutting a range
	after key          // where the next range starts
	size  atomic.Int64 // how many rows it should have
	done  atomic.Bool  // the last range has been cut
}

// A reader calls reserve and then read until either says that no more is needed. It may not get
// to read at all, as when a pooler has no server connection for it: so until it has a transaction
// to read in, it waits only as long as wanted lasts.
type reader func(ctx, wanted context.Context) error

// run returns when the sink has every row, and every reader has returned.
func (r *ranges) run(ctx context.Context, session *source.Session, readers []reader) error {
	r.window = make(chan struct{}, len(readers)+2)
	r.queue = make(chan *batch, cap(r.window))
	r.size.Store(firstRangeRows)

	// Any failure ends the whole attempt, since only that interrupts a write to the store.
	var group errgroup.Group
	start := func(work func() error) {
		group.Go(func() error {
			err := work()
			if err != nil {
				session.Fail(err)
			}
			return err
		})
	}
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

// reserve waits for a place in the window.
func (r *ranges) reserve(wanted context.Context) bool {
	if r.done.Load() {
		return false
	}
	select {
	case r.window <- struct{}{}:
		return !r.done.Load()
	case <-wanted.Done():
		return false
	}
}

// read copies the next range into a batch, which the caller closes once its rows can be trusted.
// It returns nil if no range is left.
func (r *ranges) read(ctx context.Context, tx *source.Tx) (*batch, error) {
	b, err := r.cut(ctx, tx)
	if b == nil {
		return nil, err
	}
	started := time.Now()
	add := func(row []byte) error { return b.add(ctx, row) }
	if err := scan(ctx, tx, r.sink, add, r.selects(b.after, b.upTo)...); err != nil {
		return nil, err
	}

	// What finding the range took is a cost that a smaller range may not lower, as with a view that
	// is computed whole each time. It widens the budget, or ranges would only ever shrink.
	n := float64(b.span)
	byTime := max(n*float64(rangeTime+2*b.findTime)/float64(time.Since(started)+1), firstRangeRows)
	byBytes := n * rangeBytes / float64(b.bytes+1)
	r.size.Store(int64(max(1, min(byTime, byBytes, n*maxRangeGrowth, maxRangeRows))))
	return b, nil
}

// cut finds where the next range ends, and queues a batch for it.
func (r *ranges) cut(ctx context.Context, tx *source.Tx) (*batch, error) {
	r.turn.Lock()
	defer r.turn.Unlock()
	if r.done.Load() {
		return nil, nil
	}
	b := newBatch()
	b.after, b.span = r.after, int(r.size.Load())
	started := time.Now()
	var err error
	if b.upTo, err = r.step(ctx, tx, b.after, b.span); err != nil {
		return nil, err
	}
	b.findTime = time.Since(started)
	r.after = b.upTo
	r.done.Store(b.upTo == nil)
	r.queue <- b // never blocks: the caller has a place in the window
	return b, nil
}

func (r *ranges) selects(after, upTo key) []string {
	selects := r.keys.between(after, upTo)
	for i, condition := range selects {
		if upTo == nil && r.limit != "" {
			condition = and(condition, r.limit)
		}
		selects[i] = r.keys.query.Select(condition)
	}
	return selects
}

func (r *ranges) write(ctx context.Context) error {
	for {
		var b *batch
		select {
		case b = <-r.queue:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if err := b.drain(ctx, r.sink.WriteRow); err != nil || b.upTo == nil {
			return err
		}
		<-r.window
		if r.written != nil {
			if err := r.written(ctx, b.upTo); err != nil {
				return err
			}
		}
	}
}
