package daemon

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// serveAdmin serves metrics and health until stop is called. The daemon is not ready once a shutdown has begun.
func (s *shared) serveAdmin() (address string, stop func(), err error) {
	if s.config.AdminHTTP == "" {
		return "", func() {}, nil
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	// A restart would not cure the database, so liveness does not ask it.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case s.serving.Err() != nil:
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		case !s.databaseUp.Load():
			http.Error(w, "the database is unreachable", http.StatusServiceUnavailable)
		default:
			_, _ = io.WriteString(w, "ok\n")
		}
	})

	listener, err := new(net.ListenConfig).Listen(s.serving, "tcp", s.config.AdminHTTP)
	if err != nil {
		return "", nil, fmt.Errorf("--admin-http: %w", err)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute}
	go func() { _ = server.Serve(listener) }() // returns when it is closed
	return listener.Addr().String(), func() { _ = server.Close() }, nil
}
