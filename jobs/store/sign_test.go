package store_test

import (
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"pgexport/jobs/store"
	"pgexport/jobs/store/disk"
)

func TestASignMovesPastADeadWriterAndAmongMany(t *testing.T) {
	files, err := disk.Open(t.Context(), t.TempDir(), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	write := func() error { return store.WriteSign(t.Context(), files, "x", "db", time.Second) }
	var last store.Sign
	wantMove := func() {
		t.Helper()
		if err := write(); err != nil {
			t.Fatal(err)
		}
		sign, err := store.ReadSign(t.Context(), files, "x")
		if err != nil || sign == last || sign.Database != "db" || sign.Every != time.Second {
			t.Fatalf("after %+v came %+v, %v", last, sign, err)
		}
		last = sign
	}
	wantMove()

	dead, err := files.Create(t.Context(), ".pgexport-alive-x")
	if err != nil {
		t.Fatal(err)
	}
	defer dead.Abort()
	wantMove()

	var daemons errgroup.Group
	for range 8 {
		daemons.Go(write)
	}
	if err := daemons.Wait(); err != nil {
		t.Error(err)
	}
	wantMove()
}
