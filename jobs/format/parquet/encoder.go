// Package parquet writes Apache Parquet files.
package parquet

import (
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	parquetzstd "github.com/parquet-go/parquet-go/compress/zstd"

	"pgexport/jobs/format/copybin"
	"pgexport/jobs/format/table"
)

type format struct {
	table.Whole
	columns []parquetColumn
	schema  *parquet.Schema
}

// New fits the format to these columns.
func New(columns []table.Typed, _ table.Options) (table.Format, error) {
	f := &format{Whole: table.Whole{Values: table.Project(columns, valueSQL)}}
	var root orderedGroup
	for i, key := range table.UniqueNames(columns) {
		c := newParquetColumn(columns[i])
		f.columns = append(f.columns, c)
		root.fields = append(root.fields, parquet.Group{key: c.node()}.Fields()...)
	}
	f.schema = parquet.NewSchema("export", root)
	return f, nil
}

// orderedGroup keeps its fields in order, where a parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

const (
	// These two count the bytes that COPY sent.
	batchBytes    = 256 << 10 // turned from rows into columns at a time
	rowGroupBytes = 32 << 20  // held in memory, compressed, until the group is written
)

// Definition levels say how much of a column's path is there. A null has the level below its value's.
const (
	levelValue   = 1 // in a list column, an empty list
	levelElement = 3
)

// encoder fills one batch while the one before it is compressed into pages.
type encoder struct {
	columns    []parquetColumn
	file       *parquet.GenericWriter[any]
	fields     [][]byte
	elements   [][]byte
	batch      *batch
	groupBytes int
	warnings   table.Warnings

	paging    sync.WaitGroup // guards file and the next two
	previous  *batch
	pagingErr error
}

type batch struct {
	values [][]parquet.Value // by column
	arena  []byte            // the bytes that they refer to
}

func (f *format) NewEncoder(w io.Writer, _ bool) (table.Encoder, error) {
	codec, err := newPageCodec()
	if err != nil {
		return nil, err
	}
	return &encoder{
		columns:  f.columns,
		fields:   make([][]byte, len(f.columns)),
		batch:    &batch{values: make([][]parquet.Value, len(f.columns))},
		previous: &batch{values: make([][]parquet.Value, len(f.columns))},
		file: parquet.NewGenericWriter[any](w, f.schema,
			parquet.Compression(codec),
			parquet.WriteBufferSize(table.BufferSize),
			parquet.DataPageStatistics(false), // the page index has them
			parquet.DataPageVersion(1),        // more readers support it
			// Ids and times rise in small steps, so these leave zstd little to do.
			parquet.DefaultEncodingFor(parquet.Int32, &parquet.DeltaBinaryPacked),
			parquet.DefaultEncodingFor(parquet.Int64, &parquet.DeltaBinaryPacked)),
	}, nil
}

func (e *encoder) WriteRow(row []byte) error {
	start := len(e.batch.arena)
	e.batch.arena = append(e.batch.arena, row...)
	if err := copybin.SplitRow(e.batch.arena[start:], e.fields); err != nil {
		return err
	}
	for i, field := range e.fields {
		var err error
		if e.columns[i].list && field != nil {
			err = e.addList(i, field)
		} else {
			err = e.add(i, field, 0, levelValue)
		}
		if err != nil {
			return err
		}
	}
	if len(e.batch.arena) < batchBytes {
		return nil
	}
	if err := e.startPaging(); err != nil || e.groupBytes < rowGroupBytes {
		return err
	}
	if err := e.awaitPaging(); err != nil {
		return err
	}
	e.groupBytes = 0
	return e.file.Flush()
}

// add puts a value in the batch at the given definition level, or else a null.
//
// It works on the value in place: the processor stalls on each copy of a Value that was just written.
func (e *encoder) add(column int, field []byte, repetition, definition int) error {
	values := append(e.batch.values[column], parquet.Value{})
	e.batch.values[column] = values
	value, held := &values[len(values)-1], false
	if field != nil {
		var err error
		if held, err = e.columns[column].convert(value, field, &e.batch.arena); err != nil {
			return err
		}
		if !held {
			e.warnings.Add(e.columns[column].name, table.AsNull)
		}
	}
	if !held {
		definition--
	}
	*value = value.Level(repetition, definition, column)
	return nil
}

func (e *encoder) addList(column int, array []byte) error {
	elements, plain, err := copybin.AppendElements(e.elements[:0], array)
	if err != nil {
		return err
	}
	e.elements = elements
	if !plain {
		e.warnings.Add(e.columns[column].name, table.Flattened)
	}
	if len(elements) == 0 {
		e.batch.values[column] = append(e.batch.values[column], parquet.NullValue().Level(0, levelValue, column))
	}
	for i, element := range elements {
		if err := e.add(column, element, min(i, 1), levelElement); err != nil {
			return err
		}
	}
	return nil
}

// startPaging hands the batch over. Pages stay in memory, so the goroutine never touches the file's writer.
func (e *encoder) startPaging() error {
	if err := e.awaitPaging(); err != nil {
		return err
	}
	e.groupBytes += len(e.batch.arena)
	e.batch, e.previous = e.previous, e.batch
	e.paging.Go(func() { e.pagingErr = e.previous.drainTo(e.file.ColumnWriters()) })
	return nil
}

func (e *encoder) awaitPaging() error {
	e.paging.Wait()
	return e.pagingErr
}

func (b *batch) drainTo(columns []*parquet.ColumnWriter) error {
	for i, column := range columns {
		if _, err := column.WriteRowValues(b.values[i]); err != nil {
			return err
		}
		b.values[i] = b.values[i][:0]
	}
	b.arena = b.arena[:0]
	return nil
}

func (e *encoder) Close() error {
	if err := e.startPaging(); err != nil {
		return err
	}
	if err := e.awaitPaging(); err != nil {
		return err
	}
	return e.file.Close()
}

func (e *encoder) Warnings() table.Warnings { return e.warnings }

// pageCodec compresses one file's pages with one encoder. parquet-go's own codec
// keeps one for each thread, with megabytes of history that no page can use.
type pageCodec struct {
	parquetzstd.Codec
	encoder *zstd.Encoder
}

func newPageCodec() (*pageCodec, error) {
	encoder, err := zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(512<<10),
		zstd.WithEncoderCRC(false), // a page has its own
		zstd.WithZeroFrames(true))
	return &pageCodec{encoder: encoder}, err
}

func (c *pageCodec) Encode(dst, page []byte) ([]byte, error) {
	return c.encoder.EncodeAll(page, dst[:0]), nil
}
