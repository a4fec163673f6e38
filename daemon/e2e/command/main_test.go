// Package command tests the commands that people type: run, check, demo and those that operate the queue.
package command

import (
	"testing"

	"pgexport/daemon/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
