package rig

import (
	"context"
	"net/url"
	"testing"

	"github.com/jackc/pgx/v5"

	"pgexport/sql/pgtest"
)

// WaitUntilTrue returns when a query gives true.
func WaitUntilTrue(t testing.TB, db *pgtest.DB, query string, args ...any) {
	t.Helper()
	pgtest.Eventually(t, query, func() bool { return pgtest.Value[bool](t, db, query, args...) })
}

// HoldOpen runs a statement in a transaction that the caller ends.
func HoldOpen(t testing.TB, db *pgtest.DB, sql string, args ...any) pgx.Tx {
	t.Helper()
	tx, err := db.Conn(t).Begin(t.Context())
	Must(t, err)
	_, err = tx.Exec(t.Context(), sql, args...)
	Must(t, err)
	return tx
}

// InBackground starts a statement that will wait for a lock. The function that
// it returns waits for the statement.
func InBackground(t testing.TB, db *pgtest.DB, sql string) (wait func()) {
	t.Helper()
	result := make(chan error, 1)
	go func(ctx context.Context) {
		_, err := db.Pool.Exec(ctx, sql)
		result <- err
	}(t.Context())
	return func() {
		t.Helper()
		pgtest.Eventually(t, sql, func() bool { return len(result) > 0 })
		Must(t, <-result)
	}
}

func AddressOf(t testing.TB, db *pgtest.DB) string {
	t.Helper()
	u, err := url.Parse(db.URL)
	Must(t, err)
	return u.Host
}
