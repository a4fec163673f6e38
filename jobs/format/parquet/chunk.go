package parquet

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"pgexport/jobs/compress"
	"pgexport/jobs/format/table"
)

const plainDictionary = meta.PlainDictionary //nolint:staticcheck // version 1 pages have it, and every reader knows it

// chunk is a column's share of a row group: its finished pages.
type chunk struct {
	pages         pieces
	bounds        bounds
	values, nulls int64
	uncompressed  int64

	dictionary pieces // of an indexed column: all its values, as they came
}

func (k *chunk) add(c *column, p *page, room *arena) error {
	if len(p.definitions) == 0 {
		return nil
	}
	k.bounds.widen(c, p)
	nulls := int64(len(p.definitions)) - p.held
	about := meta.DataPageHeader{
		NumValues: int32(len(p.definitions)), Encoding: meta.Plain,
		DefinitionLevelEncoding: meta.RLE, RepetitionLevelEncoding: meta.RLE, Statistics: meta.Statistics{NullCount: nulls},
	}
	body, err := p.levels(c)
	switch {
	case err != nil:
		return err
	case c.indexed():
		about.Encoding = plainDictionary
		body = append(body, indexes(k.values-k.nulls, p.held))
		k.dictionary, p.values = append(k.dictionary, p.values), nil
	case c.physical == meta.Boolean:
		body = append(body, packBits(p.values))
	default:
		body = append(body, p.values, p.borrowed)
	}
	k.values, k.nulls = k.values+int64(len(p.definitions)), k.nulls+nulls
	page, err := k.compress(c, meta.PageHeader{Type: meta.DataPage, DataPageHeader: thrift.New(about)}, body, room)
	k.pages = append(k.pages, page...)
	return err
}

var spareCompressors = compress.NewSpares(func() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(512<<10),
		zstd.WithZeroFrames(true),
		zstd.WithEncoderCRC(false)) // a page has its own
})

// compress returns a page as the file has it.
func (k *chunk) compress(c *column, header meta.PageHeader, body pieces, room *arena) (page pieces, err error) {
	if body.size() > math.MaxInt32/16*15 { // zstd may add a little
		return nil, &table.LimitError{Reason: fmt.Sprintf("a value of column %s is too large for a Parquet page", c.name)}
	}
	compressor, err := spareCompressors.Take()
	if err != nil {
		return nil, err
	}
	defer spareCompressors.Give(compressor)
	defer compressor.Reset(nil) // so that it does not keep the page alive
	room.written = pieces{nil}  // for the header
	compressor.ResetContentSize(room, int64(body.size()))
	for _, piece := range body {
		if _, err := compressor.Write(piece); err != nil {
			return nil, err
		}
	}
	if err := compressor.Close(); err != nil {
		return nil, err
	}
	page, room.written = room.written, nil
	var crc uint32
	for _, piece := range page {
		crc = crc32.Update(crc, crc32.IEEETable, piece)
	}
	header.UncompressedPageSize, header.CompressedPageSize, header.CRC = int32(body.size()), int32(page.size()), int32(crc)
	page[0], err = thrift.Marshal(new(thrift.CompactProtocol), &header)
	k.uncompressed += int64(len(page[0]) + body.size())
	return page, err
}

func (p *page) levels(c *column) (encoded pieces, err error) {
	levels := pieces{p.definitions}
	if c.list {
		levels = pieces{p.repetitions, p.definitions}
	}
	for i, plain := range levels {
		// Only a list's definition levels go beyond 1.
		runs, err := (&rle.Encoding{BitWidth: i + 1}).EncodeLevels(nil, plain)
		if err != nil {
			return nil, err
		}
		encoded = append(encoded, little.AppendUint32(nil, uint32(len(runs))), runs)
	}
	return encoded, nil
}

func packBits(booleans []byte) []byte {
	packed := make([]byte, (len(booleans)+7)/8)
	for i, value := range booleans {
		packed[i/8] |= min(value, 1) << (i % 8)
	}
	return packed
}

// indexes points at count entries of the dictionary, in one bit-packed run of whole bytes.
func indexes(first, count int64) []byte {
	width, groups := max(1, (bits.Len64(uint64(first+count))+7)/8), (count+7)/8
	b := binary.AppendUvarint([]byte{byte(8 * width)}, uint64(groups<<1|1))
	b = slices.Grow(b, int(8*groups)*width+4)
	for i := range 8 * groups {
		b = little.AppendUint32(b, uint32(first+min(i, count-1)))[:len(b)+width]
	}
	return b
}

// finish completes the pages, and describes them as they will lie at offset.
func (k *chunk) finish(c *column, offset int64, room *arena) (meta.ColumnMetaData, error) {
	about := meta.ColumnMetaData{
		Type: c.physical, Encoding: []meta.Encoding{meta.Plain, meta.RLE}, Codec: meta.Zstd,
		NumValues: k.values, DataPageOffset: offset, Statistics: meta.Statistics{NullCount: k.nulls},
	}
	if c.indexed() {
		entries := meta.DictionaryPageHeader{NumValues: int32(k.values - k.nulls), Encoding: plainDictionary}
		page, err := k.compress(c, meta.PageHeader{Type: meta.DictionaryPage, DictionaryPageHeader: thrift.New(entries)}, k.dictionary, room)
		if err != nil {
			return about, err
		}
		k.pages = append(page, k.pages...)
		about.Encoding[0], about.DictionaryPageOffset, about.DataPageOffset = plainDictionary, offset, offset+int64(page.size())
	}
	about.TotalUncompressedSize, about.TotalCompressedSize = k.uncompressed, int64(k.pages.size())
	if !k.bounds.unknown {
		about.Statistics.MinValue, about.Statistics.MaxValue = k.bounds.lower, k.bounds.upper
	}
	for _, element := range c.elements() {
		about.PathInSchema = append(about.PathInSchema, element.Name)
	}
	return about, nil
}
