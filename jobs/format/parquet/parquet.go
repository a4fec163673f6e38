// Package parquet writes Apache Parquet files in the forms that every reader knows: version 1 pages
// of PLAIN values, compressed with zstd.
//
// Values go from COPY's bytes straight into their pages. A general library would copy each several times.
package parquet

import (
	"bufio"
	"encoding/binary"
	"io"
	"sync"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"pgexport/jobs/format/copybin"
	"pgexport/jobs/format/table"
)

const (
	magic        = "PAR1"
	maxRowGroups = 1<<15 - 1
)

// A batch of rows becomes one page in each column. These sizes count bytes before compression.
const (
	pageBytes     = 128 << 10 // on average
	minBatchBytes = 1 << 20
	maxBatchBytes = 8 << 20
	rowGroupBytes = 32 << 20 // held in memory, compressed, until the group is written
)

type format struct {
	table.Whole
	columns []column
}

// New fits the format to these columns.
func New(columns []table.Typed, o table.Options) (table.Format, error) {
	f := &format{}
	for i, key := range table.UniqueNames(columns, o.PortableTypes) {
		c, value := newColumn(columns[i], key, table.Ref(i), o.PortableTypes)
		f.columns, f.Values = append(f.columns, c), append(f.Values, value)
	}
	return f, nil
}

// encoder fills one batch while the one before it is compressed.
type encoder struct {
	columns  []column
	fields   [][]byte
	filling  []page
	group    struct{ rows, bytes int }
	warnings table.Warnings
	held     struct{ batches, filling int } // no less than what the group's pages take

	compressing sync.WaitGroup // guards the next four
	full        []page
	chunks      []chunk
	room        arena
	err         error

	w      *bufio.Writer // keeps its first error, so only Flush is checked
	offset int64
	footer meta.FileMetaData
}

func (f *format) NewEncoder(w io.Writer, _ bool) (table.Encoder, error) {
	n := len(f.columns)
	e := &encoder{
		columns: f.columns, fields: make([][]byte, n),
		filling: make([]page, n), full: make([]page, n), chunks: make([]chunk, n),
		w:      bufio.NewWriterSize(w, table.BufferSize),
		footer: newFooter(f.columns),
	}
	e.write([]byte(magic))
	return e, nil
}

func (e *encoder) WriteRow(row []byte) error {
	if err := copybin.SplitRow(row, e.fields); err != nil {
		return err
	}
	// A row that fills a batch by itself is compressed before we return, so its pages need no copy of it.
	limit := min(max(len(e.columns)*pageBytes, minBatchBytes), maxBatchBytes)
	borrow := len(row) >= limit
	size := 0
	for i, field := range e.fields {
		p := &e.filling[i]
		if err := p.add(&e.columns[i], field, borrow); err != nil {
			e.compressing.Wait()
			e.err = err // the pages no longer have the same rows
			return err
		}
		size += p.size()
	}
	e.group.rows++
	e.held.filling = size
	if size < limit && !borrow {
		return nil
	}
	e.group.bytes += size
	if err := e.compressBatch(); err != nil {
		return err
	}
	if e.group.bytes >= rowGroupBytes {
		return e.writeRowGroup()
	}
	if borrow {
		return e.await()
	}
	return nil
}

// compressBatch works in the background. Pages stay in memory, so it never touches the file's writer.
func (e *encoder) compressBatch() error {
	if err := e.await(); err != nil {
		return err
	}
	e.held.batches, e.held.filling = e.held.filling, 0
	for i := range e.chunks {
		e.held.batches += e.chunks[i].pages.size() + e.chunks[i].dictionary.size()
	}
	e.filling, e.full = e.full, e.filling
	e.compressing.Go(func() {
		for i := 0; i < len(e.full) && e.err == nil; i++ {
			e.err = e.chunks[i].add(&e.columns[i], &e.full[i], &e.room)
			e.warnings.Merge(e.full[i].warnings(&e.columns[i]))
			e.full[i].reset()
		}
	})
	return nil
}

func (e *encoder) await() error {
	e.compressing.Wait()
	return e.err
}

func (e *encoder) writeRowGroup() error {
	if err := e.await(); err != nil || e.group.rows == 0 {
		return err
	}
	group := meta.RowGroup{NumRows: int64(e.group.rows), FileOffset: e.offset, Ordinal: int16(len(e.footer.RowGroups))}
	for i := range e.chunks {
		about, err := e.chunks[i].finish(&e.columns[i], e.offset, &e.room)
		if err != nil {
			return err
		}
		group.Columns = append(group.Columns, meta.ColumnChunk{MetaData: about})
		group.TotalByteSize += about.TotalUncompressedSize
		group.TotalCompressedSize += about.TotalCompressedSize
		e.write(e.chunks[i].pages...)
	}
	e.footer.RowGroups = append(e.footer.RowGroups, group)
	e.footer.NumRows += group.NumRows
	clear(e.chunks)
	e.room.reset()
	e.group.rows, e.group.bytes, e.held.batches = 0, 0, 0
	if len(e.footer.RowGroups) > maxRowGroups {
		return &table.LimitError{Reason: "a Parquet file holds at most 32,767 row groups, or about 1 TiB of rows"}
	}
	return e.w.Flush()
}

func (e *encoder) write(pieces ...[]byte) {
	for _, piece := range pieces {
		_, _ = e.w.Write(piece)
		e.offset += int64(len(piece))
	}
}

func (e *encoder) Close() error {
	if err := e.compressBatch(); err != nil {
		return err
	}
	if err := e.writeRowGroup(); err != nil {
		return err
	}
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), &e.footer)
	if err != nil {
		return err
	}
	e.write(footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte(magic))
	return e.w.Flush()
}

// Held allows for the pages' levels, indexes and headers, and for the footer.
func (e *encoder) Held() int64 {
	const chunkMetadata = 1 << 10
	return int64((e.held.batches+e.held.filling)/8*9 + len(e.columns)*(len(e.footer.RowGroups)+2)*chunkMetadata)
}

func (e *encoder) Warnings() table.Warnings { return e.warnings }
