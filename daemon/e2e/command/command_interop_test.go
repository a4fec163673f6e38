//go:build interop

package e2e

import (
	"bytes"
	"testing"

	"pgexport/sql/pgtest"
)

func TestInteropCommandsThroughPgBouncer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadOrders(20_000)
	pooled := pgtest.PgBouncer(t, s.dba)

	s.check(0, []string{"warn LISTEN", "warn daemons"}, "--database-url", pooled.URL, "--http", "")
	s.check(0, []string{"warn daemons"}, "--database-url", pooled.URL, "--direct-url", s.dba.URL, "--http", "")
	file := newShell(t, pooled).start("run", "all_orders", "--profile", "data", "-o", "-").want(0)
	s.wantCopyOf("SELECT * FROM orders ORDER BY id", []byte(file))
}

func TestInteropRunFetchesFromS3(t *testing.T) {
	t.Parallel()
	s := newS3Site(t, 20_000)
	s.set("public_url = 'http://" + s.serve().HTTP + "'")

	// This shell knows nothing of the bucket.
	sh := newShell(t, s.app)
	sh.start("run", "all_orders", "--profile", "data", "-o", "orders.csv").want(0)
	if !bytes.Equal(sh.read("orders.csv"), s.copyOfOrders()) {
		t.Error("the file differs from psql's COPY")
	}
	s.check(0, nil)
}
