// Package e2e tests the built binary, as its users meet it.
package e2e

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

// binary is built once, with the race detector if the tests have it.
var binary string

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores can run at once.
	_ = flag.Set("test.parallel", "6")

	if err := build(); err != nil {
		fmt.Fprintln(os.Stderr, "build pgexport:", err)
		os.Exit(1)
	}
	pgtest.Main(m)
}

func build() (err error) {
	args, name := []string{"build"}, "pgexport"
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args, name = append(args, "-race"), "pgexport-race"
	}
	// Kept between runs, since go build then has nothing to link.
	if binary, err = filepath.Abs(filepath.Join("..", "..", "bin", "e2e", name)); err != nil {
		return err
	}
	cmd := exec.Command("go", append(args, "-o", binary, "pgexport/daemon/cmd/pgexport")...)
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

// command prepares the binary, in a directory of its own, with env and none of
// the developer's settings for PostgreSQL or S3.
func command(t testing.TB, env []string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(binary, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name != "PGEXPORT_PG" && (strings.HasPrefix(name, "PG") || strings.HasPrefix(name, "AWS_") || name == "DATABASE_URL")
	})
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0", "AWS_EC2_METADATA_DISABLED=true")
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

type outcome struct {
	stdout, stderr string
	code           int
}

// pgexport runs the binary to its end.
func pgexport(t testing.TB, env []string, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := command(t, env, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			t.Fatal(err)
		}
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
