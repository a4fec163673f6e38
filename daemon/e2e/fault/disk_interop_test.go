//go:build interop && linux

package fault

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func TestInteropAFullDisk(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	// In namespaces of its own any user may mount, and the mount goes with the daemon.
	unshare := pgtest.Program(t, "unshare")
	d.Confine = func(cmd *exec.Cmd) {
		runUnder(cmd, unshare, "--map-root-user", "--mount",
			"sh", "-c", `mount -t tmpfs -o size=2m tmpfs "$PGEXPORT_STORAGE" && exec "$0" "$@"`)
	}
	daemon := d.Serve()
	d.Storage = fmt.Sprintf("/proc/%d/root%s", daemon.Cmd.Process.Pid, d.Storage)
	id := d.Insert(`{"report": "gated", "options": {"profile": "data"}, "max_attempts": 2}`)
	d.Gate.WaitFor(1)

	ballast := filepath.Join(d.Storage, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	d.Gate.Open()
	expectStorageFailure(d.Site, id, "no space left on device")

	rig.Must(t, os.Remove(ballast))
	d.WaitUntilTidy()
	d.App.Exec(t, "SELECT pgexport.retry($1)", id)
	d.WaitFor(id, "done")
	d.WaitUntilTidy()
	file, err := os.ReadFile(d.Stored()[0])
	rig.Must(t, err)
	if !bytes.Equal(file, d.Want) {
		t.Error("the file differs from an undisturbed one")
	}
	daemon.Stop()
}
