// Package parts tests jobs of several reports, and files in pieces.
package parts

import (
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
