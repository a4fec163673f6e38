// Package export tests that a file holds exactly the rows that were asked for, on disk and on S3.
package export

import (
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
