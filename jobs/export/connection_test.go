package export

import (
	"testing"
	"time"

	"pgexport/jobs/source"
	"pgexport/sql"
	"pgexport/sql/pgtest"
)

const endless = "SELECT repeat('x', 1000), generate_series(1, 1000000000)"

func TestStalledConnection(t *testing.T) {
	t.Parallel()
	for name, stall := range map[string]func(*pgtest.Proxy, *running){
		"the backend waits for us": func(p *pgtest.Proxy, _ *running) { p.Stall() },
		"the backend is gone": func(p *pgtest.Proxy, run *running) {
			p.Stall()
			run.backends("pg_terminate_backend(CASE WHEN application_name = $1 THEN pid END)")
		},
		"nothing gets through": func(p *pgtest.Proxy, run *running) {
			p.Partition()
			<-run.done
			p.Cut() // nothing else can end the backend
			p.Reconnect()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, numbers(1))
			p := pgtest.NewProxy(t, r.db)
			r.readFrom(p.DB, 2)
			spec := querySpec(endless)
			spec.StallAfter = time.Second
			run, resume := r.startPaused(spec)
			p.Stall()
			resume()
			stall(p, run)
			run.wantFailure(source.ErrStalled)

			p.Stall()
			r.export(specOf("t"))
		})
	}
}

func TestSlownessIsNoStall(t *testing.T) {
	t.Parallel()
	r := newRig(t, numbers(10_000))
	slowQuery, slowStore := querySpec("SELECT pg_sleep(3)::text"), specOf("t")
	slowQuery.StallAfter, slowStore.StallAfter = time.Second, time.Second
	run, resume := r.startPaused(slowStore)
	r.export(slowQuery)
	resume()
	run.file()
}

func TestPoolsLeaveDeadConnections(t *testing.T) {
	t.Parallel()
	r := newRig(t, numbers(10_000))
	p := pgtest.NewProxy(t, r.db)
	r.readFrom(p.DB, 4)
	useAll := func() {
		run, resume := r.startPaused(specOf("t"))
		r.export(specOf("t"))
		resume()
		run.file()
		_, err := r.source.Attempts(t.Context())
		r.must(err)
	}
	useAll()
	p.Cut()
	useAll()
	p.Stall()
	useAll()

	run, resume := r.startPaused(querySpec(endless))
	p.Cut()
	resume()
	if err := run.failure(); !sql.Passing(err) {
		t.Errorf("a cut connection gave %v", err)
	}
}
