package rig

import (
	"bytes"
	"strings"
	"sync"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"

	"pgexport/sql/localpg/tether"
	"pgexport/sql/pgtest"
)

// Network is a toxiproxy between a daemon and PostgreSQL.
//
// Its toxic is our own, because the stock ones cannot pick a connection or a
// message, and their stall drops bytes where a real one delivers them late.
type Network struct {
	t     testing.TB
	URL   string // of the database, through the proxy
	proxy *toxiproxy.Proxy

	mu          sync.Mutex
	changed     *sync.Cond
	flows       map[*flow]struct{}
	partitioned bool
	cutAt       []byte // see CutAfterCommit
}

// flow is one direction of one connection.
type flow struct{ stalled, listens bool }

func NewNetwork(t testing.TB, db *pgtest.DB) *Network {
	t.Helper()
	port, err := tether.FreePort()
	Must(t, err)
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	n := &Network{
		t:     t,
		URL:   db.Via(t, tether.Address(port)).URL,
		proxy: toxiproxy.NewProxy(api, "postgres", tether.Address(port), AddressOf(t, db)),
		flows: map[*flow]struct{}{},
	}
	n.changed = sync.NewCond(&n.mu)

	toxics.Register("valve", new(valve))
	for _, stream := range []string{"upstream", "downstream"} {
		added, err := n.proxy.Toxics.AddToxicJson(strings.NewReader(`{"type": "valve", "stream": "` + stream + `"}`))
		Must(t, err)
		added.Toxic.(*valve).Network = n
	}
	Must(t, n.proxy.Start())
	t.Cleanup(func() {
		n.proxy.Stop()
		n.Heal()
	})
	return n
}

// Cut closes every connection.
func (n *Network) Cut() {
	n.t.Helper()
	n.Redirect(n.proxy.Upstream)
}

// Redirect closes every connection, and sends new ones to another address.
func (n *Network) Redirect(address string) {
	n.t.Helper()
	n.proxy.Stop()
	Must(n.t, n.proxy.Update(&toxiproxy.Proxy{Listen: n.proxy.Listen, Upstream: address, Enabled: true}))
}

// Stall silences the open connections and lets new ones through, as a firewall
// does that has lost its state. Neither end hears that the other has closed.
func (n *Network) Stall() { n.change(func(f *flow) { f.stalled = true }) }

// StallListeners stalls only the connections that have run LISTEN.
func (n *Network) StallListeners() { n.change(func(f *flow) { f.stalled = f.stalled || f.listens }) }

// Partition stalls new connections too.
func (n *Network) Partition() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.partitioned = true
}

// Reconnect ends a partition, and delivers what it held up.
func (n *Network) Reconnect() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.partitioned, n.cutAt = false, nil
	n.changed.Broadcast()
}

// Heal ends every stall too.
func (n *Network) Heal() {
	n.Reconnect()
	n.change(func(f *flow) { f.stalled = false })
}

func (n *Network) change(each func(*flow)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for f := range n.flows {
		each(f)
	}
	n.changed.Broadcast()
}

// What only the server's replies to a claim and to a finish have.
const (
	ClaimReply  = ".segments"
	FinishReply = "\x00\x00\x00\x04done"
)

// CutAfterCommit waits for a reply that has both the marker and the server's
// word that COMMIT is complete. It closes that connection instead of delivering
// the reply, and partitions the network.
func (n *Network) CutAfterCommit(marker string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cutAt = []byte(marker)
}

func (n *Network) WasCut() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.cutAt == nil
}

// pass waits while the flow is stalled, and reports whether to deliver data.
func (n *Network) pass(f *flow, data []byte) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for f.stalled || n.partitioned {
		n.changed.Wait()
	}
	f.listens = f.listens || bytes.Contains(data, commandComplete("LISTEN"))
	if n.cutAt != nil && bytes.Contains(data, n.cutAt) && bytes.Contains(data, commandComplete("COMMIT")) {
		n.cutAt, n.partitioned = nil, true
		return false
	}
	return true
}

func commandComplete(tag string) []byte {
	return append([]byte{'C', 0, 0, 0, byte(4 + len(tag) + 1)}, tag+"\x00"...)
}

// valve is the toxic. It is never removed, so it need not heed interrupts.
type valve struct{ Network *Network }

func (v *valve) Pipe(stub *toxics.ToxicStub) {
	n, f := v.Network, new(flow)
	n.mu.Lock()
	n.flows[f] = struct{}{}
	n.mu.Unlock()
	defer func() {
		stub.Close()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.flows, f)
	}()

	for chunk := range stub.Input {
		if !n.pass(f, chunk.Data) {
			return
		}
		stub.Output <- chunk
	}
	n.pass(f, nil) // a stall holds up the close too
}
