package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgexport/sql/localpg/tether"
)

// runUnder makes cmd the last arguments of another command.
func runUnder(cmd *exec.Cmd, program string, args ...string) {
	outer := exec.Command(program, append(args, cmd.Args...)...)
	cmd.Path, cmd.Args, cmd.Err = outer.Path, outer.Args, outer.Err
}

// limitFileSize has the kernel refuse to write past 200 blocks of any file,
// which is 100 or 200 KiB, even for root.
func limitFileSize(cmd *exec.Cmd) {
	runUnder(cmd, "sh", "-c", `ulimit -f 200 && exec "$0" "$@"`)
}

// dropRoot has the site's daemons run as an ordinary user, to whom permissions apply.
func (s *site) dropRoot() {
	s.t.Helper()
	user, err := tether.Unprivileged()
	must(s.t, err)
	if user == nil {
		return
	}
	// That user can reach neither root's checkout nor the test's own directories.
	home, err := os.MkdirTemp("", "pgexport-user-")
	must(s.t, err)
	s.t.Cleanup(func() { must(s.t, os.RemoveAll(home)) })
	program := filepath.Join(home, "pgexport")
	must(s.t, exec.Command("install", "-m", "755", binary, program).Run())
	must(s.t, os.Chown(home, int(user.Uid), int(user.Gid)))

	s.storage = filepath.Join(home, "exports")
	s.env = append(s.env, "HOME="+home)
	s.confine = func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args[0], cmd.Dir = program, program, home
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	}
}

// expectStorageFailure waits until a job with two attempts has spent both.
func (s *site) expectStorageFailure(id, cause string) {
	s.t.Helper()
	if j := s.waitFor(id, "failed"); j.ErrorCode != "storage_failed" || !strings.Contains(j.Error, cause) {
		s.t.Errorf("want storage_failed for %q, got %+v", cause, j)
	}
	s.expectStory(id, "storage_failed storage_failed failed")
}

func TestAFileThatDoesNotFitFailsItsJobAlone(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.confine = limitFileSize
	cramped := d.serve()

	id := d.insert(`{"report": "all_orders", "options": {"profile": "data"}, "max_attempts": 2}`)
	for _, format := range []string{`"format": "xlsx"`, `"format": "jsonl", "compression": "gzip"`} {
		d.expectStorageFailure(d.insert(`{"report": "all_orders", "max_attempts": 2, `+format+`}`), "file too large")
	}
	d.expectStorageFailure(id, "file too large")
	d.export(`{"report": "orders", "tenant_id": "101"}`)
	d.waitUntilTidy()
	cramped.stop()

	d.confine = nil
	d.serve()
	d.app.Exec(t, "SELECT pgexport.retry($1)", id)
	d.expectFile(id, "storage_failed storage_failed failed done")
}

func TestAnUnwritableDirectory(t *testing.T) {
	t.Parallel()
	d := newDrill(t)
	d.dropRoot()
	daemon := d.serve()
	id := d.insert(`{"report": "gated", "options": {"profile": "data"}, "max_attempts": 2}`)
	d.gate.waitFor(1)
	d.waitForHeartbeats(id, 1)

	// The first attempt can neither publish nor remove its file, and the second cannot create one.
	must(t, os.Chmod(d.storage, 0o500))
	d.gate.open()
	d.expectStorageFailure(id, "permission denied")
	daemon.waitForLog("janitor failed")

	must(t, os.Chmod(d.storage, 0o700))
	d.waitUntilTidy()
	d.app.Exec(t, "SELECT pgexport.retry($1)", id)
	d.expectFile(id, "storage_failed storage_failed failed done")
	d.expectService(daemon)
}
