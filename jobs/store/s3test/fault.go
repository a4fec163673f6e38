package s3test

import (
	"cmp"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing/iotest"
)

// A Fault is a way for a request to go wrong.
type Fault string

const (
	// Stall stops reading the request halfway, and is silent until Heal.
	Stall Fault = "stall"
	// Cut drops the connection halfway through the request's body or, if there
	// is none, the response's.
	Cut Fault = "cut"
	// Unavailable answers 503.
	Unavailable Fault = "503"
	// Forbidden answers 403, as a policy does.
	Forbidden Fault = "403"
	// LoseReply lets the request take effect, and drops the connection.
	LoseReply Fault = "lost reply"
)

// A Match picks requests.
type Match func(*http.Request) bool

// Any matches every request.
func Any(*http.Request) bool { return true }

// PartsFrom matches the parts of an upload from that number on.
func PartsFrom(first int) Match {
	return func(r *http.Request) bool {
		number, _ := strconv.Atoi(r.URL.Query().Get("partNumber"))
		return number >= first
	}
}

// Begin matches the request that opens a multipart upload.
func Begin(r *http.Request) bool { return r.Method == http.MethodPost && r.URL.Query().Has("uploads") }

// Complete matches the request that publishes a multipart upload.
func Complete(r *http.Request) bool {
	return r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
}

// Once matches only the first request that match does.
func Once(match Match) Match {
	var spent atomic.Bool
	return func(r *http.Request) bool { return match(r) && !spent.Swap(true) }
}

// An Injection is a fault in force.
type Injection struct {
	fault  Fault
	match  Match
	hits   atomic.Int64
	healed chan struct{}
}

// Hits counts the requests that have met the fault.
func (i *Injection) Hits() int { return int(i.hits.Load()) }

// Inject makes the prefix's matching requests fail, in place of any earlier
// fault, until Heal or the end of the test.
func (p *Prefix) Inject(fault Fault, match Match) *Injection {
	p.Heal()
	injection := &Injection{fault: fault, match: match, healed: make(chan struct{})}
	p.site.proxy.injections.Store(p.path, injection)
	return injection
}

// Heal ends the fault, and drops the requests that it stalled.
func (p *Prefix) Heal() {
	if injection, ok := p.site.proxy.injections.LoadAndDelete(p.path); ok {
		close(injection.(*Injection).healed)
	}
}

type proxy struct {
	server     http.Handler
	services   sync.Map // a prefix's path to the http.Handler that takes the server's place
	injections sync.Map // a prefix's path to its *Injection
}

// forwardTo completes no upload that was aborted, as S3 never does. SeaweedFS can, if a part was arriving meanwhile.
func forwardTo(server *Server) http.Handler {
	var aborted sync.Map
	forward := &httputil.ReverseProxy{
		// The Host header stays, because it is signed.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, _ = strings.Cut(server.Endpoint, "://")
		},
		ErrorLog: log.New(io.Discard, "", 0),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		upload := r.URL.Query().Get("uploadId")
		if _, gone := aborted.Load(upload); gone && r.Method == http.MethodPost {
			refuse(w, r, http.StatusNotFound, "NoSuchUpload", "The upload was aborted.")
			return
		} else if upload != "" && r.Method == http.MethodDelete {
			aborted.Store(upload, true)
		}
		forward.ServeHTTP(w, r)
	})
}

// lookUp returns what is kept for the prefix that a request is about.
func lookUp[T any](byPath *sync.Map, r *http.Request, otherwise T) T {
	key := cmp.Or(r.URL.Query().Get("prefix"), strings.TrimPrefix(r.URL.Path, "/"+BucketName+"/"))
	for path, value := range byPath.Range {
		if strings.HasPrefix(key, path.(string)) {
			return value.(T)
		}
	}
	return otherwise
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	server, injection := lookUp(&p.services, r, p.server), lookUp[*Injection](&p.injections, r, nil)
	if injection == nil || !injection.match(r) {
		server.ServeHTTP(w, r)
		return
	}
	injection.hits.Add(1)
	half := io.LimitReader(r.Body, r.ContentLength/2)
	reply := httptest.NewRecorder()

	switch injection.fault {
	case Unavailable:
		refuse(w, r, http.StatusServiceUnavailable, "SlowDown", "Injected.")
		return
	case Forbidden:
		refuse(w, r, http.StatusForbidden, "AccessDenied", "Injected.")
		return
	case Stall:
		_, _ = io.Copy(io.Discard, half)
		<-injection.healed
	case LoseReply:
		server.ServeHTTP(reply, r)
	case Cut:
		if r.ContentLength > 0 {
			r.Body = io.NopCloser(io.MultiReader(half, iotest.ErrReader(io.ErrUnexpectedEOF)))
			server.ServeHTTP(reply, r)
			break
		}
		server.ServeHTTP(reply, r)
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = w.Write(reply.Body.Next(reply.Body.Len() / 2))
		_ = http.NewResponseController(w).Flush()
	}
	panic(http.ErrAbortHandler) // net/http's way to drop a connection
}
