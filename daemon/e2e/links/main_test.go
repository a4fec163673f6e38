// Package links tests how a file reaches its user: links, notices and the applications in the manual.
package links

import (
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
