package store

import (
	"cmp"
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// Join copies within the store, so no byte passes through the daemon.
func (b *bucket) Join(ctx context.Context, key string, segments []Segment) error {
	if err := cmp.Or(checkKey(key), checkSegments(segments)); err != nil {
		return b.fail(ctx, "join", key, err)
	}
	u := &upload{bucket: b, key: key}
	err := u.join(ctx, segments)
	if err != nil {
		u.discard(ctx)
	}
	return b.fail(ctx, "join", key, err)
}

func (u *upload) join(ctx context.Context, segments []Segment) error {
	if err := forEach(ctx, segments, u.checkSegment); err != nil {
		return err
	}
	// Not every store copies an empty part, and only the last can be one.
	if n := len(segments); n > 0 && segments[n-1].Size == 0 {
		segments = segments[:n-1]
	}
	if len(segments) == 0 {
		return u.sendWhole(ctx, nil)
	}
	if err := u.begin(ctx); err != nil {
		return err
	}
	parts := make([]types.CompletedPart, len(segments))
	err := forEach(ctx, segments, func(ctx context.Context, i int, segment Segment) (err error) {
		parts[i], err = u.copyPart(ctx, int32(i+1), segment)
		return err
	})
	if err != nil {
		return err
	}
	return u.complete(ctx, parts)
}

func (b *bucket) checkSegment(ctx context.Context, _ int, segment Segment) error {
	head, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: b.object(segment.Key)})
	if err != nil {
		return wrap("open", b.Location(segment.Key), asNotExist(err))
	}
	return segment.checkSize(aws.ToInt64(head.ContentLength))
}
