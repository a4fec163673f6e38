//go:build interop

package export

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/jobs/store/s3test"
	"pgexport/sql/pgtest"
)

func TestInteropThriceResumedOnS3(t *testing.T) {
	t.Parallel()
	for _, compression := range []string{"none", "gzip"} {
		t.Run(compression, func(t *testing.T) {
			t.Parallel()
			s, bucket := rig.NewSite(t), s3test.New(t)
			if compression == "gzip" {
				bucket.Imitate(s3test.R2) // which joins no segments that differ in size
			}
			s.Storage, s.Env = bucket.Location, bucket.Env
			testThriceResumed(s, "csv", compression, func(j rig.Job) []byte {
				content := bucket.Read(t, j.FileLocation)
				if hash := fmt.Sprintf("%x", sha256.Sum256(content)); hash != j.FileSHA256 || int64(len(content)) != j.BytesDone {
					t.Fatalf("the object has %d bytes and the hash %s, and its row is %+v", len(content), hash, j)
				}
				return content
			})
			pgtest.Eventually(t, "only the two done jobs' files are left", func() bool {
				return len(bucket.Objects(t)) == 2 && len(bucket.Uploads(t)) == 0
			})
		})
	}
}
