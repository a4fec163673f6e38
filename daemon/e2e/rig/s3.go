package rig

import (
	"testing"

	"pgexport/jobs/store/s3test"
)

// S3Site is a site whose store is a bucket.
type S3Site struct {
	*Site
	Bucket *s3test.Prefix
}

func NewS3Site(t *testing.T, rows int) S3Site {
	t.Helper()
	s := S3Site{NewSite(t), s3test.New(t)}
	s.Storage, s.Env = s.Bucket.Location, s.Bucket.Env
	s.LoadOrders(rows)
	return s
}

func (s S3Site) CopyOfOrders() []byte {
	s.T.Helper()
	return s.DBA.Psql(s.T, "-c", "COPY (TABLE orders ORDER BY id) TO STDOUT (FORMAT csv, HEADER)")
}
