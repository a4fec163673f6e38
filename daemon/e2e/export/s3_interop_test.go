//go:build interop

package export

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/jobs/store/s3test"
	"pgexport/sql/pgtest"
)

// Orders have over 100 bytes each, and a part or a segment has 5 MiB.
const (
	twoPartsOfOrders   = 60_000
	threePartsOfOrders = 150_000
	allOrdersAsData    = `{"report": "all_orders", "options": {"profile": "data"}}`
)

// wantOnly waits until the bucket holds nothing but the job's file, and checks it.
func wantOnly(s rig.S3Site, id string, want []byte) {
	s.T.Helper()
	j := s.WaitFor(id, "done")
	got := s.Bucket.Read(s.T, j.FileLocation)
	if !bytes.Equal(got, want) || j.BytesDone != int64(len(want)) || j.FileSHA256 != fmt.Sprintf("%x", sha256.Sum256(want)) {
		s.T.Errorf("the object has %d bytes, which should be psql's %d, and its row is %+v", len(got), len(want), j)
	}
	key := strings.TrimPrefix(j.FileLocation, s.Bucket.Location+"/")
	pgtest.Eventually(s.T, "the bucket has one object and no open upload", func() bool {
		return slices.Equal(s.Bucket.Objects(s.T), []string{key}) && len(s.Bucket.Uploads(s.T)) == 0
	})
}

// killAt kills a daemon once a request has stalled, and ends its lease.
func killAt(s rig.S3Site, match s3test.Match) {
	s.T.Helper()
	stall := s.Bucket.Inject(s3test.Stall, match)
	daemon := s.Serve()
	pgtest.Eventually(s.T, "the upload stalls", func() bool { return stall.Hits() > 0 })
	daemon.Kill()
	s.Bucket.Heal()
	if len(s.Bucket.Uploads(s.T)) != 1 {
		s.T.Fatalf("the killed daemon left the uploads %q, want one", s.Bucket.Uploads(s.T))
	}
	s.DBA.Exec(s.T, "UPDATE pgexport.export_jobs SET lease_expires_at = now() WHERE status = 'running'")
}

func TestInteropAJobOutlastsAFaultOfS3(t *testing.T) {
	t.Parallel()
	afterFirstPart := func(r *http.Request) bool { return s3test.PartsFrom(2)(r) || r.Method == http.MethodDelete }
	for name, c := range map[string]struct {
		fault   s3test.Fault
		match   s3test.Match
		options string
	}{
		"stalled":                 {s3test.Stall, s3test.PartsFrom(2), "?timeout=3s"},
		"cut":                     {s3test.Cut, s3test.PartsFrom(2), ""},
		"503, also for the abort": {s3test.Unavailable, afterFirstPart, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.NewS3Site(t, twoPartsOfOrders)
			s.Set("retry_backoff = '1 hour'")
			s.Bucket.Inject(c.fault, c.match)
			daemon := s.Serve("--storage", s.Storage+c.options)

			id := s.Insert(allOrdersAsData)
			pgtest.Eventually(t, "the attempt fails", func() bool { return s.Job(id).ErrorCode != "" })
			// Where removals fail, the daemon's probe of the store stays for now.
			published := slices.ContainsFunc(s.Bucket.Objects(t), func(key string) bool { return strings.HasSuffix(key, ".csv") })
			if j := s.Job(id); j.Status != "queued" || j.ErrorCode != "storage_failed" || published {
				t.Fatalf("the row is %+v, and the bucket has %q", j, s.Bucket.Objects(t))
			}

			s.Bucket.Heal()
			if c.options != "" { // its timeout is too short for a healthy store on a busy machine
				daemon.Stop()
				s.Serve()
			}
			s.DBA.Exec(t, "UPDATE pgexport.export_jobs SET run_at = now(); NOTIFY export_jobs")
			wantOnly(s, id, s.CopyOfOrders())
		})
	}
}

func TestInteropCancelEndsAJobThatS3Holds(t *testing.T) {
	t.Parallel()
	s := rig.NewS3Site(t, twoPartsOfOrders)
	s.Storage += "?timeout=1h"
	stall := s.Bucket.Inject(s3test.Stall, s3test.PartsFrom(1))
	s.Serve()
	id := s.Insert(allOrdersAsData)
	pgtest.Eventually(t, "the upload stalls", func() bool { return stall.Hits() > 0 })

	s.App.Exec(t, "SELECT pgexport.cancel($1)", id)
	s.WaitFor(id, "cancelled")
	pgtest.Eventually(t, "the bucket is empty", func() bool { return len(s.Bucket.Uploads(t))+len(s.Bucket.Objects(t)) == 0 })
}

func TestInteropTheJanitorAbortsAKilledDaemonsUpload(t *testing.T) {
	t.Parallel()
	s := rig.NewS3Site(t, twoPartsOfOrders)
	id := s.Insert(allOrdersAsData)
	killAt(s, s3test.PartsFrom(2))
	s.Serve()
	wantOnly(s, id, s.CopyOfOrders())
}

func TestInteropAKeysetJobResumesOnS3(t *testing.T) {
	t.Parallel()
	s := rig.NewS3Site(t, threePartsOfOrders)
	s.DBA.Exec(t, "UPDATE pgexport.export_reports SET consistency = 'keyset'")
	want := s.CopyOfOrders()
	id := s.Insert(allOrdersAsData)
	killAt(s, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/000002") && s3test.PartsFrom(1)(r) })

	// A job that started over would see this.
	s.DBA.Exec(t, "UPDATE orders SET note = 'changed' WHERE id = 1")
	s.Serve()
	wantOnly(s, id, want)
}

func TestInteropWithoutPresigningTheDaemonServesTheObject(t *testing.T) {
	t.Parallel()
	s := rig.NewS3Site(t, 1000)
	s.Storage += "?presign=false"
	daemon, want := s.Serve(), s.CopyOfOrders()
	link := s.Link(daemon, s.WaitFor(s.Insert(allOrdersAsData), "done").ID)

	if got, response := rig.Fetch(t, link, http.StatusOK); !bytes.Equal(got, want) || response.Request.URL.Host != daemon.HTTP {
		t.Errorf("%s sent %d bytes of %d", response.Request.URL.Host, len(got), len(want))
	}
	if got, _ := rig.Fetch(t, link, http.StatusPartialContent, "Range", "bytes=100-199"); !bytes.Equal(got, want[100:200]) {
		t.Errorf("the range is %q", got)
	}
}

func TestInteropADaemonExpiresOnlyItsOwnStoresObjects(t *testing.T) {
	t.Parallel()
	s, other := rig.NewS3Site(t, 1000), s3test.New(t)
	first := s.Serve()
	kept := s.WaitFor(s.Insert(allOrdersAsData), "done")
	first.Stop()
	s.Serve("--storage", other.Location)
	own := s.WaitFor(s.Insert(allOrdersAsData), "done")

	s.DBA.Exec(t, "UPDATE pgexport.export_jobs SET expires_at = now(); NOTIFY pgexport_stop")
	s.WaitFor(own.ID, "expired")
	pgtest.Eventually(t, "the expired object is gone", func() bool { return len(other.Objects(t)) == 0 })
	wantOnly(s, kept.ID, s.CopyOfOrders())

	s.Serve()
	s.WaitFor(kept.ID, "expired")
	pgtest.Eventually(t, "its own daemon removes the other object", func() bool { return len(s.Bucket.Objects(t)) == 0 })
}
