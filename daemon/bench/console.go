package main

import (
	"bufio"
	"log"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"strings"

	"pgexport/sql/localpg"
)

func benchConsole(r *rig, out *report) {
	db := r.newDatabase("console")
	defer db.conn.Close(r.ctx)
	log.Println("  loading the old jobs")
	db.exec(oldJobs)
	db.exec(`CREATE TABLE sales (id int PRIMARY KEY, tenant_id int);
		INSERT INTO pgexport.export_reports (name, source, tenant_column) VALUES ('sales', 'sales', 'tenant_id');
		INSERT INTO pgexport.export_destinations (name, url) SELECT n, 'file:///srv/' || n FROM generate_series(1, 100) AS n;
		INSERT INTO pgexport.export_schedules (name, cron, job)
		SELECT n, '0 3 * * *', jsonb_build_object('report', 'sales', 'tenant_id', n) FROM generate_series(1, 100) AS n;
		INSERT INTO pgexport.export_jobs (report, tenant_id) SELECT 'sales', n % 100 FROM generate_series(1, 1000) AS n`)
	db.exec("VACUUM ANALYZE")

	ui := exec.CommandContext(r.ctx, r.binary, "ui", "--database-url", db.url, "--log-level", "warn")
	ui.Env, ui.Stderr = localpg.Environ(), os.Stderr
	printed := bufio.NewReader(must(ui.StdoutPipe()))
	check(ui.Start())
	defer func() { check(ui.Process.Signal(os.Interrupt)); check(ui.Wait()) }()
	address := strings.TrimSpace(must(printed.ReadString('\n')))
	http.DefaultClient.Jar = must(cookiejar.New(nil))
	defer func() { http.DefaultClient.Jar = nil }()
	signedIn, err := http.Get(address)
	check(err)
	check(signedIn.Body.Close())
	base, _, _ := strings.Cut(address, "?")

	const requests = 20
	oldest := value[string](db, "SELECT id FROM pgexport.export_jobs WHERE status = 'failed' ORDER BY finished_at LIMIT 1")
	var slowest float64
	for _, page := range [][2]string{
		{"Now, with 1,000 jobs waiting", "now"},
		{"the newest jobs", "jobs"},
		{"the last page of jobs", "jobs&after=" + oldest},
		{"a tenant's failed jobs", "jobs&status=failed&tenant=101"},
		{"a search that finds nothing", "jobs&report=sales&tenant=42&user=ada&status=failed"},
		{"one job", "job&id=" + oldest},
		{"reports", "reports"}, {"schedules", "schedules"}, {"destinations", "destinations"},
	} {
		took := r.p95(requests, func() string { return base + "?view=" + page[1] }, nil)
		log.Printf("  %-44s %6.0f ms", page[0], took)
		slowest = max(slowest, took)
	}
	out.atMost("The console's slowest page", slowest, 200, " ms")

	const refreshes, rest = 100, 5 // seconds, at the least
	before := r.serverCPU()
	r.p95(refreshes, func() string { return base }, nil)
	out.atMost("The console: the database's CPU for an open Now page, of one core", 100*(r.serverCPU()-before)/(refreshes*rest), 1, "%")
}
