//go:build interop

package command

import (
	"bytes"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func TestInteropCommandsThroughPgBouncer(t *testing.T) {
	t.Parallel()
	s := rig.NewSite(t)
	s.LoadOrders(20_000)
	pooled := pgtest.PgBouncer(t, s.DBA)

	s.Check(0, []string{"warn LISTEN", "warn daemons"}, "--database-url", pooled.URL, "--http", "")
	s.Check(0, []string{"warn daemons"}, "--database-url", pooled.URL, "--direct-url", s.DBA.URL, "--http", "")
	file := rig.NewShell(t, pooled).Start("run", "all_orders", "--profile", "data", "-o", "-").Want(0)
	s.WantCopyOf("SELECT * FROM orders ORDER BY id", []byte(file))
}

func TestInteropRunFetchesFromS3(t *testing.T) {
	t.Parallel()
	s := rig.NewS3Site(t, 20_000)
	s.Set("public_url = 'http://" + s.Serve().HTTP + "'")

	// This shell knows nothing of the bucket.
	sh := rig.NewShell(t, s.App)
	sh.Start("run", "all_orders", "--profile", "data", "-o", "orders.csv").Want(0)
	if !bytes.Equal(sh.Read("orders.csv"), s.CopyOfOrders()) {
		t.Error("the file differs from psql's COPY")
	}
	s.Check(0, nil)
}
