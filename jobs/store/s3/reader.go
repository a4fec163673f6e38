package s3

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"pgexport/jobs/store"
)

// reader streams an object, and asks again only for a read that is not where
// the stream stands.
type reader struct {
	*bucket
	ctx    context.Context
	key    string
	size   int64
	offset int64

	body       io.ReadCloser
	bodyOffset int64
}

func (b *bucket) Open(ctx context.Context, key string) (io.ReadSeekCloser, error) {
	if err := store.CheckKey(key); err != nil {
		return nil, b.fail(ctx, "open", key, err)
	}
	object, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: b.object(key)})
	if err != nil {
		return nil, b.fail(ctx, "open", key, asNotExist(err))
	}
	r := &reader{bucket: b, ctx: ctx, key: key, size: aws.ToInt64(object.ContentLength), body: object.Body}
	if object.ContentLength == nil {
		return nil, b.fail(ctx, "open", key, errors.Join(errors.New("the store gave no length"), r.Close()))
	}
	return r, nil
}

func (r *reader) Read(p []byte) (int, error) {
	if r.offset >= r.size {
		return 0, io.EOF
	}
	if r.offset != r.bodyOffset {
		if err := r.reopen(); err != nil {
			return 0, r.fail(r.ctx, "read", r.key, err)
		}
	}
	n, err := r.body.Read(p)
	r.offset += int64(n)
	r.bodyOffset = r.offset
	if r.offset == r.size {
		return n, nil
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, r.fail(r.ctx, "read", r.key, err)
}

func (r *reader) reopen() error {
	rest, err := r.client.GetObject(r.ctx, &s3.GetObjectInput{
		Bucket: &r.name, Key: r.object(r.key), Range: aws.String(fmt.Sprintf("bytes=%d-", r.offset)),
	})
	if err != nil {
		return asNotExist(err)
	}
	if length := aws.ToInt64(rest.ContentLength); length != r.size-r.offset {
		return errors.Join(fmt.Errorf("asked for the last %d bytes, and got %d", r.size-r.offset, length), rest.Body.Close())
	}
	_ = r.body.Close()
	r.body, r.bodyOffset = rest.Body, r.offset
	return nil
}

func (r *reader) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += r.offset
	case io.SeekEnd:
		offset += r.size
	}
	if offset < 0 {
		return 0, r.fail(r.ctx, "seek", r.key, errors.New("before the start"))
	}
	r.offset = offset
	return offset, nil
}

func (r *reader) Close() error { return r.fail(r.ctx, "close", r.key, r.body.Close()) }
