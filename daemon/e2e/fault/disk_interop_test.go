//go:build interop && linux

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"pgexport/sql/pgtest"
)

func TestInteropAFullDisk(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	// In namespaces of its own any user may mount, and the mount goes with the daemon.
	unshare := pgtest.Program(t, "unshare")
	d.confine = func(cmd *exec.Cmd) {
		runUnder(cmd, unshare, "--map-root-user", "--mount",
			"sh", "-c", `mount -t tmpfs -o size=2m tmpfs "$PGEXPORT_STORAGE" && exec "$0" "$@"`)
	}
	daemon := d.serve()
	d.storage = fmt.Sprintf("/proc/%d/root%s", daemon.cmd.Process.Pid, d.storage)
	id := d.insert(`{"report": "gated", "options": {"profile": "data"}, "max_attempts": 2}`)
	d.gate.waitFor(1)

	ballast := filepath.Join(d.storage, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	d.gate.open()
	d.expectStorageFailure(id, "no space left on device")

	must(t, os.Remove(ballast))
	d.waitUntilTidy()
	d.app.Exec(t, "SELECT pgexport.retry($1)", id)
	d.waitFor(id, "done")
	d.waitUntilTidy()
	file, err := os.ReadFile(d.stored()[0])
	must(t, err)
	if !bytes.Equal(file, d.want) {
		t.Error("the file differs from an undisturbed one")
	}
	daemon.stop()
}
