package keys

import (
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"io"
	"slices"
)

const (
	runBytes   = 2 << 20 // held before they are sorted and spooled
	mergeBytes = 4 << 20 // of buffers, for all runs together
)

// Sorter sorts keys in runs, which it spools, and then merges those.
type Sorter struct {
	spool *Spool
	ends  []int64 // of the runs in it

	arena   []byte // each key, and after it its hash
	entries []entry
}

type entry struct {
	prefix     uint64 // the key's first bytes, which settle most comparisons
	start, end uint32
}

func prefixOf(key []byte) uint64 {
	var first [8]byte
	copy(first[:], key)
	return binary.BigEndian.Uint64(first[:])
}

func NewSorter(spool *Spool) *Sorter { return &Sorter{spool: spool} }

// Add does not keep key.
func (s *Sorter) Add(key []byte, hash Hash) error {
	if len(key) > maxKey {
		return ErrTooLong
	}
	const entrySize = 16
	if len(s.arena)+entrySize*len(s.entries) > runBytes {
		if err := s.spill(); err != nil {
			return err
		}
	}
	s.entries = append(s.entries, entry{prefixOf(key), uint32(len(s.arena)), uint32(len(s.arena) + len(key))})
	s.arena = append(append(s.arena, key...), hash[:]...)
	return nil
}

func (s *Sorter) spill() error {
	slices.SortFunc(s.entries, func(a, b entry) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return bytes.Compare(s.arena[a.start:a.end], s.arena[b.start:b.end])
	})
	for _, e := range s.entries {
		s.spool.Add(s.arena[e.start:e.end], Hash(s.arena[e.end:]))
	}
	s.arena, s.entries = s.arena[:0], s.entries[:0]
	err := s.spool.End()
	s.ends = append(s.ends, s.spool.file.Size())
	return err
}

// Each gives the keys in order. It may be called once.
func (s *Sorter) Each(yield func(key []byte, hash Hash) error) error {
	if err := s.spill(); err != nil {
		return err
	}
	s.arena, s.entries = nil, nil
	var open runs
	for i, end := range s.ends {
		var start int64
		if i > 0 {
			start = s.ends[i-1]
		}
		r := run{Reader: NewReader(io.NewSectionReader(s.spool.file, start, end-start), min(64<<10, max(mergeBytes/len(s.ends), 4<<10)))}
		if r.advance() {
			open = append(open, r)
		} else if r.Err() != nil {
			return r.Err()
		}
	}
	for heap.Init(&open); len(open) > 0; {
		first := &open[0]
		if err := yield(first.Key, first.Hash); err != nil {
			return err
		} else if first.advance() {
			heap.Fix(&open, 0)
		} else if err := first.Err(); err != nil {
			return err
		} else {
			heap.Pop(&open)
		}
	}
	return nil
}

type run struct {
	*Reader
	prefix uint64
}

func (r *run) advance() bool {
	more := r.Next()
	r.prefix = prefixOf(r.Key)
	return more
}

// runs is a heap, by each one's current key.
type runs []run

func (h runs) Len() int      { return len(h) }
func (h runs) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h runs) Less(i, j int) bool {
	return h[i].prefix < h[j].prefix || h[i].prefix == h[j].prefix && bytes.Compare(h[i].Key, h[j].Key) < 0
}
func (h *runs) Push(r any) { *h = append(*h, r.(run)) }
func (h *runs) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
