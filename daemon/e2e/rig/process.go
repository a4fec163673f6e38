package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"pgexport/sql/pgtest"
)

// process is a running `pgexport serve`.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	logs   logBuffer
	exited chan struct{}

	// From its "serving" line.
	Worker    string `json:"worker"`
	HTTP      string `json:"http"`
	AdminHTTP string `json:"admin_http"`
}

// serve starts a daemon and waits until it is up. Flags override the site's
// database and storage. It is killed when the test ends.
func (s *site) serve(flags ...string) *process {
	s.t.Helper()
	p := &process{t: s.t, exited: make(chan struct{})}
	p.cmd = command(s.t, s.environment(), append([]string{"serve"}, flags...)...)
	if s.confine != nil {
		s.confine(p.cmd)
	}
	p.cmd.Stderr = &p.logs
	must(s.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // stop reads the exit code
		close(p.exited)
	}()
	s.t.Cleanup(func() {
		p.kill()
		if log := p.log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic: ") {
			s.t.Error("the daemon raced or panicked")
		}
		if s.t.Failed() {
			s.t.Logf("the log of %s:\n%s", p.Worker, p.log())
		}
	})

	pgtest.Eventually(s.t, "the daemon is serving", func() bool {
		alive := p.alive()
		for line := range strings.Lines(p.log()) {
			if strings.Contains(line, `"msg":"serving"`) {
				return json.Unmarshal([]byte(line), p) == nil
			}
		}
		if !alive {
			s.t.Fatal("the daemon exited")
		}
		return false
	})
	return p
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) signal(signal syscall.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(signal))
}

// kill is kill -9.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

// stop sends SIGTERM, and expects a clean exit.
func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	pgtest.Eventually(p.t, "the daemon exits", func() bool { return !p.alive() })
	if code := p.cmd.ProcessState.ExitCode(); code != 0 {
		p.t.Fatalf("the daemon exited with %d", code)
	}
}

func (p *process) log() string { return p.logs.String() }

func (p *process) waitForLog(text string) {
	p.t.Helper()
	pgtest.Eventually(p.t, "the daemon logs "+text, func() bool { return strings.Contains(p.log(), text) })
}

// admin gets a path from the admin server.
func (p *process) admin(path string) (status int, body string) {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, "http://"+p.AdminHTTP+path, nil)
	must(p.t, err)
	response, err := http.DefaultClient.Do(request)
	must(p.t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	must(p.t, err)
	return response.StatusCode, string(text)
}

// metric returns one series, named as /metrics prints it, or -1 if it is absent.
func (p *process) metric(series string) float64 {
	p.t.Helper()
	_, page := p.admin("/metrics")
	for line := range strings.Lines(page) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			must(p.t, err)
			return value
		}
	}
	return -1
}

func (p *process) waitForMetric(series string, want float64) {
	p.t.Helper()
	pgtest.Eventually(p.t, series+" is "+strconv.FormatFloat(want, 'f', -1, 64), func() bool { return p.metric(series) == want })
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
