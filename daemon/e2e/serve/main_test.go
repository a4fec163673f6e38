// Package serve tests the daemon as its operator meets it: the queue's limits, schedules, upkeep, metrics and restarts.
package serve

import (
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
