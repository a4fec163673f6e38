package read

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"pgexport/jobs/source"
)

const chunkBytes = 128 << 10

// batch carries the rows of one range from the goroutine that reads them to the one that writes.
type batch struct {
	after, upTo key
	outcome

	filling *chunk
	chunks  chan *chunk
	size    int64               // what it holds before its COPY has to wait
	room    *semaphore.Weighted // in bytes, since one row may be larger than many chunks
}

// chunk is some whole rows.
type chunk struct {
	data []byte
	ends []int32
}

var spareChunks = sync.Pool{New: func() any { return &chunk{make([]byte, 0, chunkBytes), make([]int32, 0, chunkBytes/64)} }}

func (b *batch) weight(c *chunk) int64 { return min(int64(cap(c.data)), b.size) }

func newBatch(size int64) *batch {
	return &batch{
		filling: spareChunks.Get().(*chunk),
		chunks:  make(chan *chunk, size/chunkBytes+1),
		size:    size,
		room:    semaphore.NewWeighted(size),
	}
}

func (b *batch) add(ctx context.Context, row []byte) error {
	b.bytes += len(row)
	if c := b.filling; len(c.data)+len(row) > cap(c.data) && len(c.data) > 0 {
		if err := b.send(ctx, c); err != nil {
			return err
		}
		b.filling = spareChunks.Get().(*chunk)
	}
	if int64(len(row)) >= b.size {
		return b.lend(ctx, row)
	}
	c := b.filling
	c.data = append(c.data, row...)
	c.ends = append(c.ends, int32(len(c.data)))
	return nil
}

func (b *batch) send(ctx context.Context, c *chunk) error {
	if err := b.room.Acquire(ctx, b.weight(c)); err != nil {
		return err
	}
	b.chunks <- c
	return nil
}

// lend spares a huge row the copy. It takes all the room, and so has been written when that is free again.
func (b *batch) lend(ctx context.Context, row []byte) error {
	if err := b.send(ctx, &chunk{data: row, ends: []int32{int32(len(row))}}); err != nil {
		return err
	}
	if err := b.room.Acquire(ctx, b.size); err != nil {
		return err
	}
	b.room.Release(b.size)
	return nil
}

// close says that the range is whole. A batch whose reader fails is never closed.
func (b *batch) close() { close(b.chunks) }

// drain writes the rows as they come, until the batch is closed.
func (b *batch) drain(ctx context.Context, write source.RowWriter) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case c, open := <-b.chunks:
			if !open {
				return b.filling.drain(write)
			}
			weight := b.weight(c)
			if err := c.drain(write); err != nil {
				return err
			}
			b.room.Release(weight)
		}
	}
}

func (c *chunk) drain(write source.RowWriter) error {
	var start int32
	for _, end := range c.ends {
		if err := write(c.data[start:end:end]); err != nil {
			return err
		}
		start = end
	}
	if cap(c.data) == chunkBytes {
		c.data, c.ends = c.data[:0], c.ends[:0]
		spareChunks.Put(c)
	}
	return nil
}
