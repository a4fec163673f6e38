package demo

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"
)

const staying = `
Watch an export in your browser. This is an application's Export button,
on a report that is slow on purpose:

    http://%s/export

Download the refunds through their link:

    %s

Insert a job yourself, and open the link that it returns:

    %s '%s'

    INSERT INTO pgexport.export_jobs (report, tenant_id, format, filters)
    VALUES ('orders', '42', 'xlsx', '{"total": {"gte": 900}}')
    RETURNING pgexport.download_url(id);

Serving until Ctrl-C, which removes the database.
`

// stay serves until ctx ends. A link to a job made now would soon lead straight
// to its file, so the progress page is behind a button that makes a new job.
func (s *site) stay(ctx context.Context, doneJob string) error {
	link, err := s.ask(ctx, "shop", "SELECT pgexport.download_url($1, '1 day')", doneJob)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /export", s.exportButton)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // returns when it is closed
	defer server.Close()

	fmt.Printf(staying, listener.Addr(), link, s.server.Program("psql"), s.url("shop"))
	select {
	case <-ctx.Done():
		return nil
	case <-s.daemon.Stopped:
		return s.daemon.Failure(ctx)
	}
}

func (s *site) exportButton(w http.ResponseWriter, r *http.Request) {
	link, err := s.ask(r.Context(), "shop",
		`SELECT pgexport.download_url(pgexport.enqueue('{"report": "slow_orders", "format": "xlsx"}'))`)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	http.Redirect(w, r, link, http.StatusSeeOther)
}
