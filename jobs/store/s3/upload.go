package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"pgexport/jobs/store"
)

// discardGrace is how long a caller whose context has ended waits for the
// cleanup, which then goes on without it.
const discardGrace = 500 * time.Millisecond

// An upload is one object on its way to S3. A request that failed may still
// have taken effect, so it notes what it has tried, not what has worked.
type upload struct {
	*bucket
	key string

	triedToBegin   bool
	uploadID       *string
	triedToPublish bool
}

func (u *upload) begin(ctx context.Context) error {
	u.triedToBegin = true
	created, err := u.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &u.name, Key: u.object(u.key)})
	if err != nil {
		return err
	}
	// An earlier try whose reply was lost has opened an upload too.
	if tries, _ := retry.GetAttemptResults(created.ResultMetadata); len(tries.Results) > 1 {
		if err := u.abortUploads(ctx, u.key, aws.ToString(created.UploadId)); err != nil {
			return err
		}
	}
	u.uploadID = created.UploadId
	return nil
}

func (u *upload) sendPart(ctx context.Context, number int32, content []byte) (types.CompletedPart, error) {
	sent, err := u.client.UploadPart(ctx, &s3.UploadPartInput{
		Bucket: &u.name, Key: u.object(u.key), UploadId: u.uploadID, PartNumber: &number, Body: bytes.NewReader(content),
	})
	if err != nil {
		return types.CompletedPart{}, err
	}
	return types.CompletedPart{PartNumber: &number, ETag: sent.ETag}, nil
}

func (u *upload) copyPart(ctx context.Context, number int32, segment store.Segment) (types.CompletedPart, error) {
	// A plus sign here may be read as a space.
	source := strings.ReplaceAll((&url.URL{Path: u.name + "/" + *u.object(segment.Key)}).EscapedPath(), "+", "%2B")
	copied, err := u.client.UploadPartCopy(ctx, &s3.UploadPartCopyInput{
		Bucket: &u.name, Key: u.object(u.key), UploadId: u.uploadID, PartNumber: &number, CopySource: &source,
	})
	if err != nil {
		return types.CompletedPart{}, err
	}
	if copied.CopyPartResult == nil {
		return types.CompletedPart{}, errors.New("the store did not copy the segment")
	}
	return types.CompletedPart{PartNumber: &number, ETag: copied.CopyPartResult.ETag}, nil
}

func (u *upload) complete(ctx context.Context, parts []types.CompletedPart) error {
	u.triedToPublish = true
	_, err := u.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: &u.name, Key: u.object(u.key), UploadId: u.uploadID, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
	})
	return err
}

// sendWhole publishes an object that needs no parts.
func (u *upload) sendWhole(ctx context.Context, content []byte) error {
	u.triedToPublish = true
	return u.put(ctx, u.key, content)
}

// discard undoes all that was tried, as far as the store answers in time.
func (u *upload) discard(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), u.timeout)
		defer cancel()
		if u.uploadID != nil {
			_ = u.abortUpload(ctx, u.object(u.key), u.uploadID)
		} else if u.triedToBegin {
			_ = u.abortUploads(ctx, u.key, "")
		}
		if u.triedToPublish {
			_ = u.delete(ctx, u.object(u.key))
		}
	}()
	select {
	case <-done:
		return
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-time.After(discardGrace):
	}
}

// Join copies within the store, so no byte passes through the daemon.
func (b *bucket) Join(ctx context.Context, key string, segments []store.Segment) error {
	if err := cmp.Or(store.CheckKey(key), store.CheckSegments(segments)); err != nil {
		return b.fail(ctx, "join", key, err)
	}
	u := &upload{bucket: b, key: key}
	err := u.join(ctx, segments)
	if err != nil {
		u.discard(ctx)
	}
	return b.fail(ctx, "join", key, err)
}

func (u *upload) join(ctx context.Context, segments []store.Segment) error {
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
	err := forEach(ctx, segments, func(ctx context.Context, i int, segment store.Segment) (err error) {
		parts[i], err = u.copyPart(ctx, int32(i+1), segment)
		return err
	})
	if err != nil {
		return err
	}
	return u.complete(ctx, parts)
}

func (b *bucket) checkSegment(ctx context.Context, _ int, segment store.Segment) error {
	head, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: b.object(segment.Key)})
	if err != nil {
		return store.Wrap("open", b.Location(segment.Key), asNotExist(err))
	}
	return segment.CheckSize(aws.ToInt64(head.ContentLength))
}
