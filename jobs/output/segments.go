package output

import (
	"context"
	"fmt"

	"pgexport/jobs/store"
)

// segmentWriter writes a file as a row of segments, which never change once they are committed.
// So a later attempt can build on them, while one that wakes from a freeze can only add segments
// under its own prefix, which nobody reads.
type segmentWriter struct {
	ctx         context.Context
	store       store.Store
	key, prefix string

	committed []store.Segment // with those of earlier attempts
	current   store.Segment
	out       store.Writer // nil until current has a byte
}

func (w *segmentWriter) Write(p []byte) (n int, err error) {
	if w.out == nil {
		if err := context.Cause(w.ctx); err != nil {
			return 0, err
		}
		w.current.Key = fmt.Sprintf("%s/%06d", w.prefix, len(w.committed)+1)
		if w.out, err = w.store.Create(w.ctx, w.current.Key); err != nil {
			return 0, err
		}
	}
	n, err = w.out.Write(p)
	w.current.Size += int64(n)
	return n, err
}

// full reports whether the current segment should end, in a file that has size bytes so far.
// Segments grow with the file, so that a terabyte has about 1,400 of the 10,000 that S3 allows.
func (w *segmentWriter) full(size int64) bool {
	return w.current.Size >= min(max(store.MinSegment, size/64), 1<<30)
}

// cut commits the current segment.
func (w *segmentWriter) cut() error {
	if w.out == nil {
		return nil
	}
	if err := w.out.Commit(); err != nil {
		return err
	}
	w.committed = append(w.committed, w.current)
	w.current, w.out = store.Segment{}, nil
	return nil
}

// Commit publishes the file. The segments stay, for the case that the job's row never hears of it.
func (w *segmentWriter) Commit() error {
	if err := w.cut(); err != nil {
		return err
	}
	return w.store.Join(w.ctx, w.key, w.committed)
}

// Abort discards the current segment.
func (w *segmentWriter) Abort() {
	if w.out != nil {
		w.out.Abort()
	}
}
