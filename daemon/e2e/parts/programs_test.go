//go:build interop || large

package parts

import (
	"os/exec"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

// run returns what a program prints.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), pgtest.Program(t, program), args...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, output, &stderr)
	}
	return strings.TrimSpace(string(output))
}
