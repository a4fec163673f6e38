package web

import (
	"sync"
	"time"

	"pgexport/jobs"
)

// Limits bound what visitors can take from the daemon.
type Limits struct {
	// Wait is how long a request waits for its file. Longer spares more users
	// the progress page, and leaves the others longer with a blank one.
	Wait time.Duration
	// Stall is how long a client may read nothing before it is dropped.
	Stall time.Duration
	// Requests and RequestsPerLink bound the requests in flight; more get 503.
	// The second keeps one link that has gone public from shutting out the others.
	// A limit for each client takes the proxy, which knows their addresses.
	Requests, RequestsPerLink int
	// Connections bounds open sockets, idle ones too; more wait to be accepted.
	Connections int
}

// DefaultLimits keep the links' share of memory to some tens of megabytes.
var DefaultLimits = Limits{
	Wait:            3 * time.Second,
	Stall:           time.Minute,
	Requests:        1024,
	RequestsPerLink: 256,
	Connections:     4096,
}

// inFlight counts the requests being answered.
type inFlight struct {
	mu     sync.Mutex
	total  int
	byLink map[jobs.TokenHash]int
}

func (f *inFlight) enter(hash jobs.TokenHash, limits Limits) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.total >= limits.Requests || f.byLink[hash] >= limits.RequestsPerLink {
		return false
	}
	if f.byLink == nil {
		f.byLink = map[jobs.TokenHash]int{}
	}
	f.total++
	f.byLink[hash]++
	return true
}

func (f *inFlight) leave(hash jobs.TokenHash) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.total--
	if f.byLink[hash]--; f.byLink[hash] == 0 {
		delete(f.byLink, hash)
	}
}
