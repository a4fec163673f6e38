// Package feed tests that a feed sends each row once.
package feed

import (
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
