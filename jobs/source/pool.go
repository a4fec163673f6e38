package source

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/jobs/internal/livepool"
	"pgexport/jobs/source/pace"
)

const (
	controlTimeout = 15 * time.Second

	// readBuffer takes in one system call what pgconn would read 8 KiB at a time.
	readBuffer = 128 << 10
)

// pool lends connections that are fit for COPY, and whose silence can be watched.
type pool struct{ *livepool.Pool }

func newPool(config *pgxpool.Config, maxConns int) (*pool, error) {
	config = config.Copy()
	c := config.ConnConfig
	c.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(r, readBuffer), w)
	}
	dial := c.DialFunc
	c.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &wire{Conn: socket}, nil
	}

	// Each loan starts with a ping, since a dead connection would cost the job an attempt.
	p, err := livepool.New(config, maxConns, 0)
	if err != nil {
		return nil, err
	}
	return &pool{p}, nil
}

// Conn is a connection on loan from a pool.
type Conn struct {
	livepool.Conn
	Session *Session

	host    host
	wire    *wire
	unwatch func()
}

func (p *pool) acquire(ctx context.Context) (*Conn, error) {
	loan, err := p.Acquire(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to the source: %w", err)
	}
	c := &Conn{Conn: loan, wire: loan.Socket().(*wire), unwatch: func() {}}
	if err := c.learnHost(ctx); err != nil {
		c.Release()
		return nil, err
	}
	return c, nil
}

// use lends a connection for a statement or two.
func (p *pool) use(ctx context.Context, statements func(context.Context, *Conn) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, controlTimeout, ErrStalled)
	defer cancel()
	c, err := p.acquire(ctx)
	if err == nil {
		defer c.Release()
		err = statements(ctx, c)
	}
	return causeOf(ctx, err)
}

// lend is use for a transaction that belongs to no attempt, and rolls it back. name must not start
// with TagPrefix, or its backend would be taken for a stray one. So no daemon ends that backend,
// and the server does, soon after it has been silent for limit.
func (p *pool) lend(ctx context.Context, name string, limit time.Duration, transaction func(context.Context, *Conn) error) error {
	return p.use(ctx, func(ctx context.Context, c *Conn) error {
		c.Session = &Session{Terms: Terms{Tag: name, MaxDuration: limit}, Pace: pace.NewGovernor().NewThrottle(0, true, nil), activity: new(Activity)}
		defer func() { _, _ = c.Run(ctx, "ROLLBACK") }() // if this fails, release closes the connection
		return transaction(ctx, c)
	})
}

// Run sends statements in one round trip, and returns the rows of the last that has any, as text.
func (c *Conn) Run(ctx context.Context, statements string) ([][][]byte, error) {
	results, err := c.PgConn().Exec(ctx, statements).ReadAll()
	var rows [][][]byte
	for _, result := range results {
		if len(result.Rows) > 0 {
			rows = result.Rows
		}
	}
	return rows, err
}

// causeOf replaces an error that only says that ctx has ended with the reason why.
func causeOf(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
