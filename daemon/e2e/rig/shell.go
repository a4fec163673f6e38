package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"pgexport/sql/pgtest"
)

// shell is a user who runs commands, with a working directory and a TMPDIR of their own.
type shell struct {
	t         testing.TB
	dir, temp string
	env       []string
}

func newShell(t testing.TB, login *pgtest.DB) *shell {
	t.Helper()
	sh := &shell{t: t, dir: openDir(t), temp: openDir(t)}
	sh.env = []string{"TMPDIR=" + sh.temp}
	if login != nil {
		sh.env = append(sh.env, "DATABASE_URL="+login.URL)
	}
	return sh
}

// openDir is a directory that any user may write to, unlike t.TempDir.
func openDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "pgexport-shell-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o777))
	return dir
}

// invocation is a command that a shell has started.
type invocation struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr logBuffer
	exited         chan struct{}
}

func (sh *shell) prepare(args ...string) *invocation {
	in := &invocation{t: sh.t, cmd: command(sh.t, sh.env, args...), exited: make(chan struct{})}
	in.cmd.Dir, in.cmd.Stdout, in.cmd.Stderr = sh.dir, &in.stdout, &in.stderr
	return in
}

func (in *invocation) start() *invocation {
	in.t.Helper()
	must(in.t, in.cmd.Start())
	go func() {
		_ = in.cmd.Wait() // want reads the exit code
		close(in.exited)
	}()
	in.t.Cleanup(func() {
		_ = in.cmd.Process.Kill() // it may have exited
		<-in.exited
	})
	return in
}

func (sh *shell) start(args ...string) *invocation {
	sh.t.Helper()
	return sh.prepare(args...).start()
}

// startOnTerminal gives the command a terminal, whose screen goes to stdout.
func (sh *shell) startOnTerminal(args ...string) *invocation {
	sh.t.Helper()
	screen, terminal, err := pty.Open()
	must(sh.t, err)
	defer terminal.Close()
	sh.t.Cleanup(func() { _ = screen.Close() })
	must(sh.t, pty.Setsize(screen, &pty.Winsize{Rows: 24, Cols: 100}))

	in := sh.prepare(args...)
	in.cmd.Stdout, in.cmd.Stderr = terminal, terminal
	go func() { _, _ = io.Copy(&in.stdout, screen) }() // until the terminal closes
	return in.start()
}

func (in *invocation) output() string { return in.stdout.String() + in.stderr.String() }

func (in *invocation) ended() bool {
	select {
	case <-in.exited:
		return true
	default:
		return false
	}
}

// want waits for the command to exit with that code, having printed the texts.
// It returns its standard output.
func (in *invocation) want(code int, texts ...string) string {
	in.t.Helper()
	pgtest.Eventually(in.t, "the command exits", in.ended)
	if got := in.cmd.ProcessState.ExitCode(); got != code {
		in.t.Fatalf("%q exited with %d, not %d:\n%.4000s", in.cmd.Args[1:], got, code, in.output())
	}
	for _, text := range texts {
		if !strings.Contains(in.output(), text) {
			in.t.Errorf("%q did not print %q:\n%.4000s", in.cmd.Args[1:], text, in.output())
		}
	}
	return in.stdout.String()
}

// await returns the first match in the output, once there is one.
func (in *invocation) await(pattern string) (match string) {
	in.t.Helper()
	wanted := regexp.MustCompile(pattern)
	pgtest.Eventually(in.t, "the command prints "+pattern, func() bool {
		match = wanted.FindString(in.output())
		if match == "" && in.ended() && in.cmd.ProcessState.ExitCode() != 0 {
			in.t.Fatalf("%q failed before it printed %s:\n%s", in.cmd.Args[1:], pattern, in.output())
		}
		return match != ""
	})
	return match
}

func (in *invocation) interrupt() *invocation {
	in.t.Helper()
	must(in.t, in.cmd.Process.Signal(syscall.SIGINT))
	return in
}

func (sh *shell) read(name string) []byte {
	sh.t.Helper()
	content, err := os.ReadFile(filepath.Join(sh.dir, name))
	must(sh.t, err)
	return content
}

// wantFiles checks that the commands have left those files, and nothing in TMPDIR.
func (sh *shell) wantFiles(names string) {
	sh.t.Helper()
	if got := namesIn(sh.t, sh.dir); got != names {
		sh.t.Errorf("the directory holds %q, not %q", got, names)
	}
	if got := namesIn(sh.t, sh.temp); got != "" {
		sh.t.Errorf("TMPDIR holds %q", got)
	}
}

func namesIn(t testing.TB, dir string) string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}
