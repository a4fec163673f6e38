// Package destination tests that files reach other people's buckets, servers and directories.
package destination

import (
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
