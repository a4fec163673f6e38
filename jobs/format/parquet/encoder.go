package parquet

import (
	"io"
	"sync"

	"github.com/parquet-go/parquet-go"

	"pgexport/jobs/format/copybin"
	"pgexport/jobs/format/table"
)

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

// parquetEncoder fills one batch while the one before it is compressed into pages.
type parquetEncoder struct {
	columns    []parquetColumn
	file       *parquet.GenericWriter[any]
	fields     [][]byte
	elements   [][]byte
	batch      *parquetBatch
	groupBytes int
	warnings   table.Warnings

	paging    sync.WaitGroup // guards file and the next two
	previous  *parquetBatch
	pagingErr error
}

type parquetBatch struct {
	values [][]parquet.Value // by column
	arena  []byte            // the bytes that they refer to
}

func (f *parquetFormat) NewEncoder(w io.Writer, _ bool) (table.Encoder, error) {
	codec, err := newPageCodec()
	if err != nil {
		return nil, err
	}
	return &parquetEncoder{
		columns:  f.columns,
		fields:   make([][]byte, len(f.columns)),
		batch:    &parquetBatch{values: make([][]parquet.Value, len(f.columns))},
		previous: &parquetBatch{values: make([][]parquet.Value, len(f.columns))},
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

func (e *parquetEncoder) WriteRow(row []byte) error {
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
func (e *parquetEncoder) add(column int, field []byte, repetition, definition int) error {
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

func (e *parquetEncoder) addList(column int, array []byte) error {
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
func (e *parquetEncoder) startPaging() error {
	if err := e.awaitPaging(); err != nil {
		return err
	}
	e.groupBytes += len(e.batch.arena)
	e.batch, e.previous = e.previous, e.batch
	e.paging.Go(func() { e.pagingErr = e.previous.drainTo(e.file.ColumnWriters()) })
	return nil
}

func (e *parquetEncoder) awaitPaging() error {
	e.paging.Wait()
	return e.pagingErr
}

func (b *parquetBatch) drainTo(columns []*parquet.ColumnWriter) error {
	for i, column := range columns {
		if _, err := column.WriteRowValues(b.values[i]); err != nil {
			return err
		}
		b.values[i] = b.values[i][:0]
	}
	b.arena = b.arena[:0]
	return nil
}

func (e *parquetEncoder) Close() error {
	if err := e.startPaging(); err != nil {
		return err
	}
	if err := e.awaitPaging(); err != nil {
		return err
	}
	return e.file.Close()
}

func (e *parquetEncoder) Warnings() table.Warnings { return e.warnings }
