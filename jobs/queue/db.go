// Package queue is the job table as Go: a thin method for each transition. The
// transitions themselves are SQL functions.
//
// The package is not a public interface; the SQL is.
package queue

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"pgexport/jobs/internal/livepool"
	"pgexport/sql"
)

const (
	// callTimeout bounds a call whose context has no deadline. Nothing in the queue
	// takes this long, so it is how a stalled connection is noticed.
	callTimeout = 10 * time.Second

	// pingAfter spares a busy queue the round trip.
	pingAfter = time.Second
)

// DB is a pool of connections to the job table. It keeps no session state, so
// it works through a transaction pooler, and it follows a failover.
type DB struct {
	pool    *livepool.Pool
	timeout time.Duration
	// answers counts the calls that the server has answered.
	answers atomic.Uint64
}

// Connect returns a DB that opens up to maxConns connections as it needs them.
func Connect(config *pgxpool.Config, maxConns int) (*DB, error) {
	config = config.Copy()
	config.ConnConfig = OnPrimary(config.ConnConfig)
	// A pooler passes on what another client has listened for, and pgx would keep it all.
	config.ConnConfig.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {}

	pool, err := livepool.New(config, maxConns, pingAfter)
	if err != nil {
		return nil, err
	}
	return &DB{pool: pool, timeout: callTimeout}, nil
}

// OnPrimary returns a copy of config that connects only to a server that takes
// writes, and is safe through a transaction pooler.
func OnPrimary(config *pgx.ConnConfig) *pgx.ConnConfig {
	config = livepool.Configure(config)
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	return config
}

// Close waits for calls in progress, and closes the connections.
func (db *DB) Close() {
	db.pool.Close()
}

// Reconnect replaces every connection: the idle ones now, and the others when their calls end.
func (db *DB) Reconnect() {
	db.pool.Reset()
}

// Commits is about how many transactions it has committed.
func (db *DB) Commits() int64 { return db.pool.Commits(db.pool.Stat().AcquireCount()) }

// call runs one statement and scans its rows into the struct T, by name.
func call[T any](ctx context.Context, db *DB, statement string, args ...any) ([]T, error) {
	var values []T
	err := db.run(ctx, statement, args, func(rows pgx.Rows) (err error) {
		values, err = pgx.CollectRows(rows, pgx.RowToStructByName[T])
		return err
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// row runs one statement that returns one row.
func row[T any](ctx context.Context, db *DB, statement string, args ...any) (result T, err error) {
	err = db.run(ctx, statement, args, func(rows pgx.Rows) (err error) {
		result, err = pgx.CollectExactlyOneRow(rows, pgx.RowToStructByName[T])
		return err
	})
	return result, err
}

// value runs one statement that returns one value.
func value[T any](ctx context.Context, db *DB, statement string, args ...any) (T, error) {
	var result T
	err := db.run(ctx, statement, args, func(rows pgx.Rows) (err error) {
		result, err = pgx.CollectExactlyOneRow(rows, pgx.RowTo[T])
		return err
	})
	return result, err
}

// exec runs one statement for its effect.
func (db *DB) exec(ctx context.Context, statement string, args ...any) error {
	return db.run(ctx, statement, args, func(pgx.Rows) error { return nil })
}

// run sends the statement between BEGIN and COMMIT in one write, so that a
// daemon that freezes holds no lock. The isolation is explicit because exact
// limits depend on it, and a role's default may differ.
//
// An error does not prove that the transaction did not commit.
func (db *DB) run(ctx context.Context, statement string, args []any, read func(pgx.Rows) error) error {
	conn, err := db.acquire(ctx)
	if err != nil {
		return sql.AsPassing(err)
	}
	defer conn.Release()
	bounded, cancel := db.bound(ctx)
	defer cancel()
	deadline, _ := bounded.Deadline()

	var batch pgx.Batch
	batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	batch.Queue("SELECT pgexport.begin_call($1, $2)", binaryVersion, max(serversShare(time.Until(deadline)).Milliseconds(), 1))
	batch.Queue(statement, args...).Query(read)
	batch.Queue("COMMIT")
	err = conn.SendBatch(bounded, &batch).Close()

	if err == nil || !lostServer(err) && sql.State(err) != pgerrcode.QueryCanceled {
		db.answers.Add(1)
		return err
	}
	// One dead or demoted connection means that the idle ones are too. A
	// caller that gives up early, as a scrape does, has learnt nothing about them.
	if lostServer(err) && ctx.Err() == nil {
		db.pool.Reset()
	}
	return sql.AsPassing(err)
}

// acquire waits its turn for as long as the calls ahead are being answered: a crowd is not an outage.
func (db *DB) acquire(ctx context.Context) (livepool.Conn, error) {
	for {
		before := db.answers.Load()
		bounded, cancel := db.bound(ctx)
		conn, err := db.pool.Acquire(bounded)
		timedOut := err != nil && bounded.Err() != nil && ctx.Err() == nil
		cancel()
		if !timedOut || db.answers.Load() == before {
			return conn, err
		}
	}
}

func (db *DB) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, db.timeout)
}

// serversShare is how much of a call's time the server gets, so that it is the one to give up, and says so.
func serversShare(limit time.Duration) time.Duration { return limit * 9 / 10 }

// Demoted reports whether err comes from a server that no longer takes writes.
func Demoted(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == pgerrcode.ReadOnlySQLTransaction
}

func lostServer(err error) bool {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return Demoted(err) || pgErr.SeverityUnlocalized == "FATAL"
	}
	return !errors.Is(err, pgx.ErrNoRows)
}
