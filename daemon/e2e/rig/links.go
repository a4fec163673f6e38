package rig

import (
	"io"
	"net/http"
	"path"
	"testing"

	"pgexport/sql/pgtest"
)

// Link makes a link to a job that leads to this daemon.
func (s *Site) Link(p *Process, id string) string {
	s.T.Helper()
	return p.Via(pgtest.Value[string](s.T, s.App, "SELECT pgexport.download_url($1)", id))
}

// Via is the same link as a load balancer would send it to this daemon.
func (p *Process) Via(link string) string {
	return "http://" + p.HTTP + "/download/" + path.Base(link)
}

// Fetch follows a link as a script would, and expects that status code.
func Fetch(t testing.TB, link string, want int, header ...string) ([]byte, *http.Response) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, link, nil)
	Must(t, err)
	if header != nil {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(request)
	Must(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	Must(t, err)
	if response.StatusCode != want {
		t.Fatalf("got %s, want %d: %.300s", response.Status, want, body)
	}
	return body, response
}
