package main

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"pgexport/sql/localpg"
)

const (
	// A p99 at a low rate needs the longer window.
	longWindow, sparseWindow = 12 * time.Second, 30 * time.Second

	// settling is how long the application has run before the exports start.
	settling = 12 * time.Second

	// rarely is how often this section asks the database, so that it is not taken for an application.
	rarely = 25 * time.Millisecond
)

func benchPace(r *rig, out *report) {
	check(r.pgbench("--initialize", "--scale=10", "--quiet").Run())
	defer func() { check(r.pgbench("--initialize", "--init-steps=d").Run()) }()
	r.exec("CHECKPOINT")
	d := r.serve(r.database, nil)
	defer d.stop()

	idle := r.paceAlone(out)
	out.tables.WriteString("\n| pgbench | Transactions a second | p99, ms | The exports' speed, against idle |\n| --- | ---: | ---: | ---: |\n")
	flatOut := r.paceBeside(out, "Flat out", longWindow, idle, "--select-only")
	steady := r.paceBeside(out, "2,000 a second", longWindow, idle, "--select-only", "--rate=2000")
	sparse := r.paceBeside(out, "50 a second", sparseWindow, idle, "--select-only", "--rate=50")
	writing := r.paceBeside(out, "Read-write", longWindow, idle)
	r.paceVacuum(out)

	out.atLeast("Throughput flat out, against beside one psql COPY", flatOut.paced.perSecond/flatOut.psql.perSecond, 1, "×")
	out.atLeast("The same, against alone", 100*flatOut.paced.perSecond/flatOut.alone.perSecond, 90, "%")
	out.atLeast("Read-write throughput, against beside that COPY", writing.paced.perSecond/writing.psql.perSecond, 1, "×")
	for _, n := range []neighbours{flatOut, steady, sparse} {
		out.atMost(fmt.Sprintf("%s: p99 of %.1f ms, against %.1f ms beside that COPY", n.name, n.paced.p99, n.psql.p99), n.paced.p99/n.psql.p99, 1, "×")
	}
	out.atLeast("The exports' least speed beside any of these, against idle", 100*min(flatOut.speed, steady.speed, sparse.speed, writing.speed), 10, "%")
}

func (r *rig) setPace(on bool) { r.exec("UPDATE pgexport.export_settings SET pace = $1", on) }

// paceAlone returns the rows a second of four unpaced exports on an idle server.
func (r *rig) paceAlone(out *report) float64 {
	rows := r.rows / 2
	four := func(pace bool) float64 {
		r.setPace(pace)
		syscall.Sync()
		began := time.Now()
		ids := r.insertExports(4, "orders", rows)
		r.await(ids...)
		speed := float64(len(ids)*rows) / time.Since(began).Seconds()
		for _, id := range ids {
			r.fileSize(id, rows)
		}
		paused := value[float64](r.database, "SELECT sum((spent ->> 'paced_seconds')::float) FROM pgexport.export_jobs WHERE id = ANY ($1::uuid[])", ids)
		log.Printf("  four exports, pace %-5t %10.0f rows a second, paused for %.1f s", pace, speed, paused)
		return speed
	}
	speeds := map[bool][]float64{}
	for _, pace := range []bool{false, true, true, false, false, true} { // each goes first in turn
		speeds[pace] = append(speeds[pace], four(pace))
	}
	app := r.startApplication("--select-only", "--rate=10")
	trickle := four(true)
	app.stop()

	idle := percentile(speeds[false], 50)
	out.atLeast("Four gzip exports on an idle server: speed, against `pace = false`", 100*percentile(speeds[true], 50)/idle, 95, "%")
	out.atLeast("The same beside 10 queries a second", 100*trickle/idle, 50, "%")
	return idle
}

// insertExports queues n gzip exports of a report's first rows.
func (r *rig) insertExports(n int, report string, rows int) (ids []string) {
	job := fmt.Sprintf(`{"report": %q, "compression": "gzip", "options": {"profile": "data"}, "filters": {"id": {"lte": %d}}}`, report, rows)
	return value[[]string](r.database, `
		WITH job AS (INSERT INTO pgexport.export_jobs
		             SELECT j.* FROM jsonb_populate_record(NULL::pgexport.export_jobs, $1) AS j, generate_series(1, $2) RETURNING id)
		SELECT array_agg(id::text) FROM job`, job, n)
}

// neighbours is how the application and the paced exports fared side by side.
type neighbours struct {
	name               string
	alone, psql, paced service
	speed              float64 // of the exports, against idle
}

// paceBeside gives one pgbench each kind of company in turn.
func (r *rig) paceBeside(out *report, name string, length time.Duration, idle float64, args ...string) neighbours {
	app := r.startApplication(args...)
	r.setPace(true)
	alone := during(settling)
	paced, speed := r.exportDuring(length)
	got := app.stop(alone, r.copyDuring(length), paced)

	for i, company := range []string{"alone", "beside one psql COPY", "beside four gzip exports"} {
		fmt.Fprintf(&out.tables, "| %s, %s | %s | %.2f | ", name, company, thousands(int(got[i].perSecond)), got[i].p99)
		if i == 2 {
			fmt.Fprintf(&out.tables, "%.0f%% ", 100*speed/idle)
		}
		out.tables.WriteString("|\n")
	}
	return neighbours{name, got[0], got[1], got[2], speed / idle}
}

func during(d time.Duration) window {
	from := time.Now()
	time.Sleep(d)
	return window{from, time.Now()}
}

// exportDuring inserts four jobs, and returns their rows a second. The window includes their start.
func (r *rig) exportDuring(d time.Duration) (_ window, speed float64) {
	w := window{from: time.Now()}
	ids := r.insertExports(4, "orders", r.rows)
	time.Sleep(d)
	// Progress is written with a heartbeat, so the window ends at one.
	for due := time.Now(); w.to.Before(due); time.Sleep(rarely) {
		check(r.conn.QueryRow(r.ctx, `SELECT coalesce(max(heartbeat_at), $2), coalesce(sum(rows_done), 0) FROM pgexport.export_jobs
			WHERE id = ANY ($1::uuid[]) AND rows_done > 0`, ids, w.from).Scan(&w.to, &speed))
	}
	r.cancelAll()
	return w, speed / w.to.Sub(w.from).Seconds()
}

// copyDuring keeps one psql copying the orders. It neither compresses nor stores them.
func (r *rig) copyDuring(d time.Duration) window {
	ctx, cancel := context.WithCancel(r.ctx)
	var copying sync.WaitGroup
	defer copying.Wait()
	defer cancel()
	copying.Go(func() {
		for ctx.Err() == nil {
			psql := exec.CommandContext(ctx, r.server.Program("psql"), "--no-psqlrc", "--dbname", r.url, "-c", plainCopySQL("orders"))
			psql.Env = localpg.Environ()
			if err := psql.Run(); ctx.Err() == nil {
				check(err)
			}
		}
	})
	return during(d)
}

// paceVacuum shows what pacing costs: vacuum removes nothing that died after an export's snapshot.
func (r *rig) paceVacuum(out *report) {
	app := r.startApplication()
	defer app.stop()
	rows := r.rows / 4
	fmt.Fprintf(&out.tables, "\n| One export of %s orders, beside read-write pgbench | Seconds | Oldest snapshot, s | Transactions that vacuum had to leave |\n| --- | ---: | ---: | ---: |\n", thousands(rows))
	r.setPace(true)
	time.Sleep(settling) // for the daemon to see the application
	for _, c := range []struct {
		name, report string
		pace         bool
	}{{"Paced", "orders", true}, {"Paced, keyset", "orders_keyset", true}, {"`pace = false`", "orders", false}} {
		r.setPace(c.pace)
		began := time.Now()
		id := r.insertExports(1, c.report, rows)[0]
		var oldest, heldBack float64
		for ended := false; !ended; time.Sleep(rarely) {
			check(r.conn.QueryRow(r.ctx, `
				SELECT greatest($2, max(extract(epoch FROM clock_timestamp() - xact_start))::float), greatest($3::float, max(age(backend_xmin))),
				       (SELECT finished_at IS NOT NULL FROM pgexport.export_jobs WHERE id = $1)
				FROM pg_stat_activity WHERE application_name LIKE 'pgexport job %'`, id, oldest, heldBack).Scan(&oldest, &heldBack, &ended))
		}
		r.fileSize(id, rows)
		fmt.Fprintf(&out.tables, "| %s | %.1f | %.1f | %s |\n", c.name, time.Since(began).Seconds(), oldest, thousands(int(heldBack)))
	}
}
