package export

import (
	"context"
	"crypto/sha256"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"pgexport/jobs/compress"
	"pgexport/jobs/format"
	"pgexport/jobs/store"
)

// Checkpoint is all that another daemon needs to go on with a keyset export. It travels as JSON,
// with keys as text, so that none is rounded on the way.
type Checkpoint struct {
	// Fingerprint covers what must be the same for new bytes to fit behind the segments.
	Fingerprint string    `json:"fingerprint"`
	AsOf        time.Time `json:"as_of"`
	Highest     []string  `json:"highest"` // the key at which the export ends

	After    []string            `json:"after"` // the segments have every row up to this key
	Rows     int64               `json:"rows"`
	Segments []store.Segment     `json:"segments"`
	SHA256   []byte              `json:"sha256"` // the hash's state, not its sum
	Gzip     *compress.GzipState `json:"gzip,omitempty"`
}

// resumable leaves out zip, and zstd: a resumed file would have several frames, and some readers
// stop after the first.
func (a *attempt) resumable(f format.Format) bool {
	return a.SaveCheckpoint != nil && f.Appendable() && (a.Plan.Compression == "none" || a.Plan.Compression == "gzip")
}

// resumePoint returns the attempt's checkpoint if it still fits, and otherwise a start.
func (a *attempt) resumePoint(ctx context.Context, s shape, highest key, asOf time.Time) (Checkpoint, error) {
	plan := a.Plan
	plan.MaxRows = nil
	inputs, err := json.Marshal(struct {
		Plan        Plan
		Columns     []format.Column
		Copy, Store string
	}{plan, s.columns, s.format.Copy(plan.rows()), a.store.ID()})
	if err != nil {
		return Checkpoint{}, fmt.Errorf("fingerprint the plan: %w", err)
	}
	start := Checkpoint{Fingerprint: fmt.Sprintf("%x", sha256.Sum256(inputs)), AsOf: asOf, Highest: highest}
	if a.Checkpoint == nil || a.Checkpoint.Fingerprint != start.Fingerprint {
		return start, nil
	}
	for _, segment := range a.Checkpoint.Segments {
		if whole, err := a.holds(ctx, segment); !whole {
			return start, err
		}
	}
	return *a.Checkpoint, nil
}

func (a *attempt) holds(ctx context.Context, segment store.Segment) (bool, error) {
	r, err := a.store.Open(ctx, segment.Key)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer r.Close()
	size, err := r.Seek(0, io.SeekEnd)
	return err == nil && size == segment.Size, err
}

// checkpointer ends a file's segments between pages, and has each one noted.
type checkpointer struct {
	*file
	segments *segmentWriter
	gzip     *compress.Gzip // nil in a plain file
	last     Checkpoint
}

// resume starts the file behind the segments of from.
func (f *file) resume(ctx context.Context, rows format.Format, from Checkpoint) (_ *checkpointer, err error) {
	c := &checkpointer{file: f, last: from, segments: &segmentWriter{
		ctx: ctx, store: f.store, key: f.Key, prefix: f.SegmentsKey, committed: slices.Clone(from.Segments),
	}}
	f.format, f.asOf, f.hash, f.out = rows, from.AsOf, sha256.New(), c.segments

	continued := len(from.Segments) > 0
	if continued {
		if err := f.hash.(encoding.BinaryUnmarshaler).UnmarshalBinary(from.SHA256); err != nil {
			return nil, fmt.Errorf("restore the hash: %w", err)
		}
	}
	f.progress.rows.Store(from.Rows)
	for _, segment := range from.Segments {
		f.progress.bytes.Add(segment.Size)
	}

	if f.Plan.Compression == "gzip" {
		c.gzip = compress.NewGzip(f, from.Gzip)
		f.compressor = c.gzip
	} else if f.compressor, err = compress.NewWriter(f, f.Plan.Compression, f.EntryName); err != nil {
		return nil, err
	}
	f.encoder, err = rows.NewEncoder(f.compressor, continued)
	return c, err
}

// written makes a checkpoint at upTo, if the segment is full.
func (c *checkpointer) written(ctx context.Context, upTo key) (err error) {
	if !c.segments.full(c.progress.bytes.Load()) {
		return nil
	}
	if err := c.encoder.Close(); err != nil { // the only way to flush it
		return err
	}
	if c.encoder, err = c.format.NewEncoder(c.compressor, true); err != nil {
		return err
	}
	if c.gzip != nil {
		state, err := c.gzip.Checkpoint()
		if err != nil {
			return err
		}
		c.last.Gzip = &state
	}
	if c.last.SHA256, err = c.hash.(encoding.BinaryMarshaler).MarshalBinary(); err != nil {
		return fmt.Errorf("save the hash: %w", err)
	}
	if err := c.segments.cut(); err != nil {
		return err
	}
	c.last.After, c.last.Rows, c.last.Segments = upTo, c.progress.rows.Load(), slices.Clone(c.segments.committed)
	if err := c.SaveCheckpoint(ctx, c.last); err != nil {
		return fmt.Errorf("save a checkpoint: %w", err)
	}
	return nil
}
