// Package livepool is a pgxpool for a server that may restart, fail over or fall silent. It
// lends only connections that answer, and never waits for a dead one to close.
package livepool

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// PingTimeout is how long a live server may take to answer.
	PingTimeout = 2 * time.Second

	connectTimeout = 5 * time.Second
	goodbyeTimeout = 100 * time.Millisecond

	// idleSince is the key of a time.Time in a connection's custom data.
	idleSince = "idle since"
)

// Configure returns a copy of config with what all of pgexport's connections need.
func Configure(config *pgx.ConnConfig) *pgx.ConnConfig {
	config = config.Copy()
	// Named statements fail through PgBouncer before 1.21.
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["client_encoding"] = "UTF8" // a login's own would garble filters and labels
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "pgexport")
	return config
}

// Pool opens connections as they are needed.
type Pool struct {
	*pgxpool.Pool
	pingAfter time.Duration
	pings     atomic.Int64
}

// New returns a Pool of up to maxConns connections. It pings those that have been idle for pingAfter.
func New(config *pgxpool.Config, maxConns int, pingAfter time.Duration) (*Pool, error) {
	config = config.Copy()
	config.ConnConfig = Configure(config.ConnConfig)
	config.MaxConns, config.MinConns, config.MinIdleConns = int32(maxConns), 0, 0
	// pgxpool's own ping would spend its timeout on each dead connection in turn.
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }

	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, fmt.Errorf("open a pool: %w", err)
	}
	return &Pool{Pool: pool, pingAfter: pingAfter}, nil
}

// Acquire lends a connection, which the caller releases.
func (p *Pool) Acquire(ctx context.Context) (Conn, error) {
	for {
		loan, err := p.Pool.Acquire(ctx)
		if err != nil {
			return Conn{}, err
		}
		c := Conn{loan.Conn(), loan}
		if p.answers(ctx, c) {
			return c, nil
		}
		c.Discard()
		if !errors.Is(ctx.Err(), context.Canceled) {
			p.Reset() // a restart, a failover or a cut that took one has taken the others
		}
	}
}

func (p *Pool) answers(ctx context.Context, c Conn) bool {
	since, used := c.PgConn().CustomData()[idleSince].(time.Time)
	if !used || time.Since(since) < p.pingAfter {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, PingTimeout)
	defer cancel()
	p.pings.Add(1)
	return c.Ping(ctx) == nil
}

// Commits is about how many transactions the server has counted for the pool, if that many loans committed one.
func (p *Pool) Commits(loans int64) int64 {
	const perConnection = 8 // its start, its checks, and the first use of each statement
	return loans + p.pings.Load() + perConnection*p.Stat().NewConnsCount()
}

// Exhausted reports whether Acquire would wait for a connection to be released.
func (p *Pool) Exhausted() bool {
	stat := p.Stat()
	return stat.AcquiredConns()+stat.ConstructingConns() >= stat.MaxConns()
}

// Conn is a connection on loan from a Pool.
type Conn struct {
	*pgx.Conn
	loan *pgxpool.Conn
}

// Socket returns what the config's DialFunc did.
func (c Conn) Socket() net.Conn {
	socket := c.PgConn().Conn()
	if encrypted, ok := socket.(*tls.Conn); ok {
		return encrypted.NetConn()
	}
	return socket
}

// Release returns the connection to its pool, unless it is broken or still in a transaction.
func (c Conn) Release() {
	pg := c.PgConn()
	if pg.IsClosed() || pg.IsBusy() || pg.TxStatus() != 'I' {
		c.Discard()
		return
	}
	pg.CustomData()[idleSince] = time.Now()
	c.loan.Release()
}

// Discard closes the connection behind the pool's back. The pool would keep its place, and itself
// from closing, for the 15 seconds that pgconn waits for a silent server's goodbye.
func (c Conn) Discard() {
	ctx, cancel := context.WithTimeout(context.Background(), goodbyeTimeout)
	defer cancel()
	_ = c.loan.Hijack().Close(ctx)
	_ = c.Socket().Close()
}
