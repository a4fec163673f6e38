package pgtest

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A Proxy stands between clients and their server, and fails as networks do.
// Its DB is the same database and login, through it.
type Proxy struct {
	*DB

	mu          sync.Mutex
	changed     *sync.Cond
	upstream    string
	links       map[*link]struct{}
	partitioned bool
	holdsNew    bool
	hidesExits  bool
	cutAt       []byte // see CutAfterCommit

	trap atomic.Pointer[commitTrap]
}

// A link is one connection.
type link struct {
	client, server net.Conn
	stalled        bool
	deaf           bool // only the replies are stalled
	listens        bool
	muted          atomic.Bool   // the next reply ends the replies
	repliesEnded   chan struct{} // closed then, or when the server has gone
}

// NewProxy starts a proxy to db's server, which runs until the test ends.
func NewProxy(t testing.TB, db *DB) *Proxy {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	p := &Proxy{DB: db.Via(t, listener.Addr().String()), upstream: db.address(), links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
		p.Heal()
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.relay(client)
		}
	}()
	return p
}

// Cut closes every connection.
func (p *Proxy) Cut() { p.eachLink((*link).close) }

// Redirect closes every connection, and sends new ones to db's server.
func (p *Proxy) Redirect(db *DB) {
	p.change(func() { p.upstream = db.address() })
	p.Cut()
}

// Stall silences the open connections and lets new ones through, as a firewall
// does that has lost its state. Neither end hears that the other has closed.
func (p *Proxy) Stall() { p.eachLink(func(l *link) { l.stalled = true }) }

// StallListeners stalls the replies on the connections that have run LISTEN.
func (p *Proxy) StallListeners() { p.eachLink(func(l *link) { l.deaf = l.listens }) }

// Partition stalls open and new connections.
func (p *Proxy) Partition() { p.change(func() { p.partitioned = true }) }

// HoldNew makes new connections wait, and leaves the open ones alone.
func (p *Proxy) HoldNew() { p.change(func() { p.holdsNew = true }) }

// HideExits keeps from the server that a client has gone, or has asked to cancel.
func (p *Proxy) HideExits() { p.change(func() { p.hidesExits = true }) }

// Reconnect ends a Partition or a HoldNew, and delivers what it held up.
func (p *Proxy) Reconnect() {
	p.change(func() { p.partitioned, p.holdsNew, p.cutAt = false, false, nil })
}

// Heal ends every stall too.
func (p *Proxy) Heal() {
	p.Reconnect()
	p.eachLink(func(l *link) { l.stalled, l.deaf = false, false })
}

// CutAfterCommit waits for a reply that has both the marker and the server's
// word that COMMIT is complete. It closes that connection instead of delivering
// the reply, and partitions the network.
func (p *Proxy) CutAfterCommit(marker string) { p.change(func() { p.cutAt = []byte(marker) }) }

// WasCut reports whether that has happened.
func (p *Proxy) WasCut() (cut bool) {
	p.change(func() { cut = p.cutAt == nil })
	return cut
}

type commitTrap struct {
	committed bool
	before    func()
	sprung    atomic.Bool
}

// TrapCommit cuts the next connection that sends a COMMIT by itself, in the
// simple protocol. If committed, the server gets it and only the reply is lost.
// The function before runs before the client can notice.
func (p *Proxy) TrapCommit(committed bool, before func()) (sprung func() bool) {
	trap := &commitTrap{committed: committed, before: before}
	p.trap.Store(trap)
	return trap.sprung.Load
}

func (p *Proxy) change(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

func (p *Proxy) eachLink(change func(*link)) {
	p.change(func() {
		for l := range p.links {
			change(l)
		}
	})
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

func (p *Proxy) relay(client net.Conn) {
	l, err := p.connect(client)
	if err != nil {
		_ = client.Close()
		return
	}
	go func() {
		defer close(l.repliesEnded)
		forward(l.client, l.server, func(data []byte) bool { return p.passReply(l, data) })
	}()
	forward(l.server, l.client, func(data []byte) bool { return p.passRequest(l, data) })
	<-l.repliesEnded
	p.change(func() {
		if !p.hidesExits {
			l.close()
			delete(p.links, l)
		}
	})
}

// connect dials under the lock, so that no connection slips past a Redirect.
func (p *Proxy) connect(client net.Conn) (*link, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.holdsNew {
		p.changed.Wait()
	}
	server, err := net.Dial("tcp", p.upstream)
	if err != nil {
		return nil, err
	}
	l := &link{client: client, server: server, repliesEnded: make(chan struct{})}
	p.links[l] = struct{}{}
	return l, nil
}

// forward copies for as long as pass lets it. The close is put to pass as no data.
func forward(to, from net.Conn, pass func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if !pass(buffer[:n]) {
			return
		}
		if err != nil {
			_ = to.Close()
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// Messages of PostgreSQL's protocol.
var (
	cancelCode     = []byte("\x04\xd2\x16\x2e") // follows the length
	commitQuery    = []byte("Q\x00\x00\x00\x0bCOMMIT\x00")
	commitComplete = []byte("C\x00\x00\x00\x0bCOMMIT\x00")
	listenComplete = []byte("C\x00\x00\x00\x0bLISTEN\x00")
)

func (p *Proxy) passRequest(l *link, data []byte) bool {
	p.mu.Lock()
	for l.stalled || p.partitioned {
		p.changed.Wait()
	}
	hidden := p.hidesExits && (len(data) == 0 || len(data) > 4 && bytes.HasPrefix(data[4:], cancelCode))
	p.mu.Unlock()

	if bytes.Equal(data, commitQuery) {
		if trap := p.trap.Swap(nil); trap != nil {
			trap.spring(l)
			return false
		}
	}
	return !hidden
}

func (trap *commitTrap) spring(l *link) {
	if l.muted.Store(true); trap.committed {
		_, _ = l.server.Write(commitQuery)
		<-l.repliesEnded
	}
	trap.before()
	trap.sprung.Store(true)
	l.close()
}

func (p *Proxy) passReply(l *link, data []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l.stalled || l.deaf || p.partitioned {
		p.changed.Wait()
	}
	l.listens = l.listens || bytes.Contains(data, listenComplete)
	if p.cutAt != nil && bytes.Contains(data, p.cutAt) && bytes.Contains(data, commitComplete) {
		p.cutAt, p.partitioned = nil, true
		_ = l.client.Close()
		return false
	}
	return !l.muted.Load()
}
