// Package feed tests that a feed misses no row, and that one that marks sends each only once.
package feed

import (
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
