package fault

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgexport/daemon/e2e/rig"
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
func dropRoot(s *rig.Site) {
	s.T.Helper()
	user, err := tether.Unprivileged()
	rig.Must(s.T, err)
	if user == nil {
		return
	}
	// That user can reach neither root's checkout nor the test's own directories.
	home, err := os.MkdirTemp("", "pgexport-user-")
	rig.Must(s.T, err)
	s.T.Cleanup(func() { rig.Must(s.T, os.RemoveAll(home)) })
	program := filepath.Join(home, "pgexport")
	rig.Must(s.T, exec.Command("install", "-m", "755", rig.Binary, program).Run())
	rig.Must(s.T, os.Chown(home, int(user.Uid), int(user.Gid)))

	s.Storage = filepath.Join(home, "exports")
	s.Env = append(s.Env, "HOME="+home)
	s.Confine = func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args[0], cmd.Dir = program, program, home
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	}
}

// expectStorageFailure waits until a job with two attempts has spent both.
func expectStorageFailure(s *rig.Site, id, cause string) {
	s.T.Helper()
	if j := s.WaitFor(id, "failed"); j.ErrorCode != "storage_failed" || !strings.Contains(j.Error, cause) {
		s.T.Errorf("want storage_failed for %q, got %+v", cause, j)
	}
	s.ExpectStory(id, "storage_failed storage_failed failed")
}

func TestAFileThatDoesNotFitFailsItsJobAlone(t *testing.T) {
	t.Parallel()
	d := rig.NewDrill(t)
	d.Confine = limitFileSize
	cramped := d.Serve()

	id := d.Insert(`{"report": "all_orders", "options": {"profile": "data"}, "max_attempts": 2}`)
	for _, format := range []string{`"format": "xlsx"`, `"format": "jsonl", "compression": "gzip"`} {
		expectStorageFailure(d.Site, d.Insert(`{"report": "all_orders", "max_attempts": 2, `+format+`}`), "file too large")
	}
	expectStorageFailure(d.Site, id, "file too large")
	d.Export(`{"report": "orders", "tenant_id": "101"}`)
	d.WaitUntilTidy()
	cramped.Stop()

	d.Confine = nil
	d.Serve()
	d.App.Exec(t, "SELECT pgexport.retry($1)", id)
	d.ExpectFile(id, "storage_failed storage_failed failed done")
}
