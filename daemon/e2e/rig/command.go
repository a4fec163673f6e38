package rig

import (
	"encoding/json"
	"slices"
	"testing"

	"pgexport/sql/pgtest"
)

// Finding is one line of what check prints.
type Finding struct{ Check, Result, Detail, Fix string }

// Check runs the command with the daemon's environment, and wants it to exit
// with code and find just those troubles, each as "result check".
func (s *Site) Check(code int, troubles []string, flags ...string) map[string]Finding {
	s.T.Helper()
	sh := &Shell{T: s.T, Dir: s.T.TempDir(), Env: s.Environment()}
	output := sh.Start(append([]string{"check", "--json"}, flags...)...).Want(code)

	var got []string
	findings := map[string]Finding{}
	for _, f := range DecodeOutput[[]Finding](s.T, output) {
		if findings[f.Check] = f; f.Result != "ok" {
			got = append(got, f.Result+" "+f.Check)
			if f.Fix == "" {
				s.T.Errorf("%+v names no fix", f)
			}
		}
	}
	if !slices.Equal(got, troubles) {
		s.T.Fatalf("check found %q, not %q:\n%s", got, troubles, output)
	}
	return findings
}

func DecodeOutput[T any](t testing.TB, output string) (value T) {
	t.Helper()
	Must(t, json.Unmarshal([]byte(output), &value))
	return value
}

func (s *Site) NewestJob() Job {
	s.T.Helper()
	return s.Job(pgtest.Value[string](s.T, s.DBA, "SELECT id FROM pgexport.export_jobs ORDER BY queue_order DESC LIMIT 1"))
}
