// Package upgrade tests what outlasts a release or a database: upgrades, restores and copies.
package upgrade

import (
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
