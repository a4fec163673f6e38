package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"pgexport/sql/localpg"
)

// pgbenchRun stands for the application, and logs each transaction.
type pgbenchRun struct {
	cmd *exec.Cmd
	dir string
}

// service is what the application got between two moments.
type service struct {
	perSecond float64
	p99       float64 // in milliseconds; at a fixed rate, from when the transaction was due
}

type window struct{ from, to time.Time }

func (r *rig) pgbench(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.ctx, r.server.Program("pgbench"), append(args, r.url)...)
	cmd.Env = localpg.Environ()
	return cmd
}

func (r *rig) startApplication(args ...string) *pgbenchRun {
	a := &pgbenchRun{dir: must(os.MkdirTemp(r.dir, "pgbench"))}
	a.cmd = r.pgbench(append(args, "--client=8", "--jobs=2", "--no-vacuum", "--time=3600", "--log")...)
	a.cmd.Dir, a.cmd.Stderr = a.dir, os.Stderr
	check(a.cmd.Start())
	return a
}

// stop returns the service in each window.
func (a *pgbenchRun) stop(windows ...window) []service {
	if len(windows) > 0 {
		time.Sleep(8 * time.Second) // for the last to leave the log's buffer, even at a low rate
	}
	check(a.cmd.Process.Signal(syscall.SIGTERM))
	_ = a.cmd.Wait() // it has no exit code
	defer os.RemoveAll(a.dir)

	latencies := make([][]float64, len(windows))
	for _, file := range must(filepath.Glob(filepath.Join(a.dir, "*"))) {
		for line := range strings.Lines(string(must(os.ReadFile(file)))) {
			var skip, latency, seconds, micros int64
			if _, err := fmt.Sscan(line, &skip, &skip, &latency, &skip, &seconds, &micros); err != nil {
				break // the last line may be cut
			}
			ended := time.Unix(seconds, micros*1000)
			for i, w := range windows {
				if ended.After(w.from) && ended.Before(w.to) {
					latencies[i] = append(latencies[i], float64(latency)/1000)
				}
			}
		}
	}
	services := make([]service, len(windows))
	for i, w := range windows {
		services[i] = service{float64(len(latencies[i])) / w.to.Sub(w.from).Seconds(), percentile(latencies[i], 99)}
	}
	return services
}
