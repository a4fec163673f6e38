// Package fault tests what becomes of a job when a process, the network, the disk or the server fails.
package fault

import (
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
