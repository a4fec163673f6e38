// Package rig is what the end-to-end tests share. They test the built binary as
// its users meet it, and each folder beside this one holds a subject.
//
// A test makes a [Site], starts daemons on it with [Site.Serve] or commands with
// a [Shell], and inserts jobs. A [Gate] holds an export in mid-flight, and a
// [Drill] is a site that is ready for a fault.
package rig

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"pgexport/sql/pgtest"
)

// Root is the top of the repository, as seen from a subject's folder.
const Root = "../../.."

// Binary is the path of pgexport. It has the race detector if the tests have it.
var Binary string

// Main builds the binary and runs a folder's tests. Call it from TestMain.
func Main(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores can run at once.
	_ = flag.Set("test.parallel", "6")

	if err := build(); err != nil {
		fmt.Fprintln(os.Stderr, "build pgexport:", err)
		os.Exit(1)
	}
	pgtest.Main(m)
}

// build has the folders take turns at one path. The first links the binary, and
// go build finds it up to date for the others.
func build() error {
	args, name := []string{"build", "-buildvcs=false"}, "pgexport"
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args, name = append(args, "-race"), "pgexport-race"
	}
	dir, err := filepath.Abs(Root + "/bin/e2e")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	turn, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer turn.Close()
	if err := syscall.Flock(int(turn.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	Binary = filepath.Join(dir, name)
	cmd := exec.Command("go", append(args, "-o", Binary, "pgexport/daemon/cmd/pgexport")...)
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

// watchSources keeps go test from repeating a cached result after the binary's
// sources have changed. It notices only the files that a test has looked at.
var watchSources = sync.OnceFunc(func() {
	for _, source := range []string{"go.mod", "daemon", "jobs", "metrics", "sql"} {
		_ = filepath.WalkDir(filepath.Join(Root, source), func(string, fs.DirEntry, error) error { return nil })
	}
})

// Command prepares the binary, in a directory of its own, with env and none of
// the developer's settings for PostgreSQL or S3.
func Command(t testing.TB, env []string, args ...string) *exec.Cmd {
	t.Helper()
	watchSources()
	cmd := exec.Command(Binary, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name != "PGEXPORT_PG" && (strings.HasPrefix(name, "PG") || strings.HasPrefix(name, "AWS_") || name == "DATABASE_URL")
	})
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0", "AWS_EC2_METADATA_DISABLED=true")
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

type Outcome struct {
	Stdout, Stderr string
	Code           int
}

// Run runs the binary to its end.
func Run(t testing.TB, env []string, args ...string) Outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := Command(t, env, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			t.Fatal(err)
		}
	}
	return Outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
