//go:build interop

package serve

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/localpg/tether"
	"pgexport/sql/pgtest"
)

// prometheusServer is a real Prometheus, with the rules in deploy/.
type prometheusServer struct {
	t       *testing.T
	address string
}

func startPrometheus(t *testing.T, a, b *rig.Process) prometheusServer {
	t.Helper()
	program := pgtest.Program(t, "prometheus")
	rules, err := filepath.Abs(rig.Root + "/deploy/prometheus/rules.yml")
	rig.Must(t, err)
	dir, err := tether.New("prometheus", nil, syscall.SIGKILL)
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, dir.Close()) })
	_, err = dir.WriteFile("prometheus.yml", fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 500ms}
rule_files: [%q]
scrape_configs:
  - job_name: pgexport
    static_configs: [{targets: [%q, %q]}]`, rules, a.AdminHTTP, b.AdminHTTP))
	rig.Must(t, err)
	port, err := tether.FreePort()
	rig.Must(t, err)

	p := prometheusServer{t, tether.Address(port)}
	ready := func() bool {
		response, err := http.Get("http://" + p.address + "/-/ready")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	rig.Must(t, dir.Start(t.Context(), ready, nil, program,
		"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+p.address))
	return p
}

func askPrometheus[T any](p prometheusServer, path string) T {
	p.t.Helper()
	body, _ := rig.Fetch(p.t, "http://"+p.address+"/api/v1/"+path, http.StatusOK)
	var answer struct{ Data T }
	rig.Must(p.t, json.Unmarshal(body, &answer))
	return answer.Data
}

// rules returns the query of each rule, by name.
func (p prometheusServer) rules() map[string]string {
	p.t.Helper()
	type rule struct{ Name, Query, LastError string }
	queries := map[string]string{}
	for _, group := range askPrometheus[struct{ Groups []struct{ Rules []rule } }](p, "rules").Groups {
		for _, r := range group.Rules {
			if queries[r.Name] = r.Query; r.LastError != "" {
				p.t.Errorf("%s: %s", r.Name, r.LastError)
			}
		}
	}
	return queries
}

// positive stands for any value above zero.
const positive = -1

// expect waits until the query has a series for each of want, which is in rising order.
func (p prometheusServer) expect(query string, want ...float64) {
	p.t.Helper()
	var got []float64
	matches := func(got, want float64) bool { return got == want || want == positive && got > 0 }
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		got = nil
		for _, sample := range askPrometheus[struct{ Result model.Vector }](p, "query?query="+url.QueryEscape(query)).Result {
			got = append(got, float64(sample.Value))
		}
		if slices.Sort(got); slices.EqualFunc(got, want, matches) {
			return
		}
	}
	p.t.Fatalf("%s\nis %v, want %v", query, got, want)
}

// dashboardQueries returns each query of the dashboard, by its panel's title
// and, after the first of a panel, its place there.
func dashboardQueries(t *testing.T) map[string]string {
	t.Helper()
	content, err := os.ReadFile(rig.Root + "/deploy/grafana/pgexport.json")
	rig.Must(t, err)
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	rig.Must(t, json.Unmarshal(content, &dashboard))

	variables := map[string]string{"job": "pgexport", "report": ".*", "__rate_interval": "10m"}
	queries := map[string]string{}
	for _, panel := range dashboard.Panels {
		for i, target := range panel.Targets {
			name := panel.Title
			if i > 0 {
				name += " " + strconv.Itoa(i+1)
			}
			queries[name] = os.Expand(target.Expr, func(variable string) string { return variables[variable] })
		}
	}
	return queries
}
