package s3

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"pgexport/jobs/store"
)

// smallFile is how far a file's first buffer grows by degrees. Past it, the
// buffer takes a whole part at once.
const smallFile = 256 << 10

var errTooLarge = errors.New("a file on S3 may have only 10,000 parts, which hold about 1 TiB unless part_size is less than 128MiB")

// partSize returns the size of the part that follows that many. A file's
// length is not known ahead, so the first 5 GB go in the smallest parts that
// S3 allows, and later parts grow just enough for 10,000 to hold 1 TiB.
func partSize(sent int) int {
	const smallParts, partsPerDoubling, largest = 1000, 250, 128 << 20
	if sent < smallParts {
		return store.MinSegment
	}
	doublings := 1 + (sent-smallParts)/partsPerDoubling
	return min(store.MinSegment<<min(doublings, 5), largest)
}

// buffersFor returns how many parts of that size a writer may hold.
func buffersFor(size int) int {
	if size == store.MinSegment {
		return 3
	}
	return 2
}

// writer fills one part while earlier ones are sent, and blocks when it has
// no buffer left.
type writer struct {
	upload
	fixedSize int // of every part; 0 if they grow
	ctx       context.Context
	// sendCtx also ends when a part fails or the file is finished. Its cause is
	// the writer's error from then on.
	sendCtx context.Context
	stop    context.CancelCauseFunc

	buffer   []byte
	inFlight []chan sentPart // oldest first
	parts    []types.CompletedPart
	finished bool
}

type sentPart struct {
	part   types.CompletedPart
	buffer []byte
}

func (b *bucket) Create(ctx context.Context, key string) (store.Writer, error) {
	if err := store.CheckKey(key); err != nil {
		return nil, b.fail(ctx, "create", key, err)
	}
	return b.newWriter(ctx, key, b.equalParts), nil
}

func (b *bucket) newWriter(ctx context.Context, key string, fixedSize int) *writer {
	w := &writer{upload: upload{bucket: b, key: key}, fixedSize: fixedSize, ctx: ctx}
	w.sendCtx, w.stop = context.WithCancelCause(ctx)
	return w
}

func (w *writer) partsStarted() int { return len(w.parts) + len(w.inFlight) }

func (w *writer) Write(p []byte) (written int, err error) {
	for w.sendCtx.Err() == nil && len(p) > 0 {
		size := cmp.Or(w.fixedSize, partSize(w.partsStarted()))
		// A full part waits for the next byte, so the last is never empty.
		if len(w.buffer) == size {
			w.startPart()
			w.awaitParts(buffersFor(size) - 1)
			continue
		}
		n := min(len(p), size-len(w.buffer))
		if cap(w.buffer) < size && (w.partsStarted() > 0 || len(w.buffer)+n > smallFile) {
			w.buffer = append(make([]byte, 0, size), w.buffer...)
		}
		w.buffer = append(w.buffer, p[:n]...)
		p, written = p[n:], written+n
	}
	return written, w.failure("write")
}

func (w *writer) failure(op string) error {
	if w.sendCtx.Err() == nil {
		return nil
	}
	return store.Wrap(op, w.Location(w.key), context.Cause(w.sendCtx))
}

// startPart sends the buffer in the background.
func (w *writer) startPart() {
	number := w.partsStarted() + 1
	if number > store.MaxSegments {
		w.stop(errTooLarge)
		return
	}
	if number == 1 {
		if err := w.begin(w.sendCtx); err != nil {
			w.stop(err)
			return
		}
	}
	buffer, sent := w.buffer, make(chan sentPart, 1)
	w.buffer, w.inFlight = nil, append(w.inFlight, sent)
	go func() {
		part, err := w.sendPart(w.sendCtx, int32(number), buffer)
		if err != nil {
			w.stop(err)
		}
		sent <- sentPart{part: part, buffer: buffer}
	}()
}

// awaitParts waits until at most limit parts are in flight, and takes over the
// buffer of the last that it waited for.
func (w *writer) awaitParts(limit int) {
	for len(w.inFlight) > limit {
		sent := <-w.inFlight[0]
		w.inFlight = slices.Delete(w.inFlight, 0, 1)
		w.parts, w.buffer = append(w.parts, sent.part), sent.buffer[:0]
	}
}

func (w *writer) Commit() error {
	defer w.Abort()
	if err := w.publish(); err != nil {
		w.stop(err)
		return w.failure("commit")
	}
	w.finished = true
	return nil
}

func (w *writer) publish() error {
	if err := w.sendCtx.Err(); err != nil {
		return err
	}
	if w.partsStarted() == 0 {
		return w.sendWhole(w.sendCtx, w.buffer)
	}
	w.startPart()
	w.awaitParts(0)
	if err := w.sendCtx.Err(); err != nil {
		return err
	}
	return w.complete(w.sendCtx, w.parts)
}

func (w *writer) Abort() {
	w.stop(store.ErrFinished)
	w.awaitParts(0)
	w.buffer = nil
	if !w.finished {
		w.finished = true
		w.discard(w.ctx)
	}
}
