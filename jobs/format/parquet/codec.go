package parquet

import (
	"github.com/klauspost/compress/zstd"
	parquetzstd "github.com/parquet-go/parquet-go/compress/zstd"
)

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
