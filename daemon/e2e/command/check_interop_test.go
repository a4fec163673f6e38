//go:build interop

package command

import (
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/jobs/store/s3test"
)

func TestInteropCheckTriesWhatALargeFileNeeds(t *testing.T) {
	t.Parallel()
	s := rig.NewS3Site(t, 10)
	s.Bucket.Imitate(s3test.R2)
	s.Check(0, []string{"warn storage", "warn daemons"}, "--http", "")
	s.Check(0, []string{"warn daemons"}, "--http", "", "--storage", s.Storage+"?part_size=16MiB")

	s.Bucket.Inject(s3test.Forbidden, s3test.Begin)
	s.Check(1, []string{"fail storage", "warn daemons"}, "--http", "")
}
