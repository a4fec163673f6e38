//go:build interop

package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"pgexport/jobs/store/s3test"
	"pgexport/sql/pgtest"
)

// Orders have over 100 bytes each, and a part or a segment has 5 MiB.
const (
	twoPartsOfOrders   = 60_000
	threePartsOfOrders = 150_000
	allOrdersAsData    = `{"report": "all_orders", "options": {"profile": "data"}}`
)

// s3Site is a site whose store is a bucket.
type s3Site struct {
	*site
	bucket *s3test.Prefix
}

func newS3Site(t *testing.T, rows int) s3Site {
	t.Helper()
	s := s3Site{newSite(t), s3test.New(t)}
	s.storage, s.env = s.bucket.Location, s.bucket.Env
	s.loadOrders(rows)
	return s
}

func (s s3Site) copyOfOrders() []byte {
	s.t.Helper()
	return s.dba.Psql(s.t, "-c", "COPY (TABLE orders ORDER BY id) TO STDOUT (FORMAT csv, HEADER)")
}

// wantOnly waits until the bucket holds nothing but the job's file, and checks it.
func (s s3Site) wantOnly(id string, want []byte) {
	s.t.Helper()
	j := s.waitFor(id, "done")
	got := s.bucket.Read(s.t, j.FileLocation)
	if !bytes.Equal(got, want) || j.BytesDone != int64(len(want)) || j.FileSHA256 != fmt.Sprintf("%x", sha256.Sum256(want)) {
		s.t.Errorf("the object has %d bytes, which should be psql's %d, and its row is %+v", len(got), len(want), j)
	}
	key := strings.TrimPrefix(j.FileLocation, s.bucket.Location+"/")
	pgtest.Eventually(s.t, "the bucket has one object and no open upload", func() bool {
		return slices.Equal(s.bucket.Objects(s.t), []string{key}) && len(s.bucket.Uploads(s.t)) == 0
	})
}

// killAt kills a daemon once a request has stalled, and ends its lease.
func (s s3Site) killAt(match s3test.Match) {
	s.t.Helper()
	stall := s.bucket.Inject(s3test.Stall, match)
	daemon := s.serve()
	pgtest.Eventually(s.t, "the upload stalls", func() bool { return stall.Hits() > 0 })
	daemon.kill()
	s.bucket.Heal()
	if len(s.bucket.Uploads(s.t)) != 1 {
		s.t.Fatalf("the killed daemon left the uploads %q, want one", s.bucket.Uploads(s.t))
	}
	s.dba.Exec(s.t, "UPDATE pgexport.export_jobs SET lease_expires_at = now() WHERE status = 'running'")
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
			s := newS3Site(t, twoPartsOfOrders)
			s.set("retry_backoff = '1 hour'")
			s.bucket.Inject(c.fault, c.match)
			daemon := s.serve("--storage", s.storage+c.options)

			id := s.insert(allOrdersAsData)
			pgtest.Eventually(t, "the attempt fails", func() bool { return s.job(id).ErrorCode != "" })
			if j := s.job(id); j.Status != "queued" || j.ErrorCode != "storage_failed" || len(s.bucket.Objects(t)) > 0 {
				t.Fatalf("the row is %+v, and the bucket has %q", j, s.bucket.Objects(t))
			}

			s.bucket.Heal()
			if c.options != "" { // its timeout is too short for a healthy store on a busy machine
				daemon.stop()
				s.serve()
			}
			s.dba.Exec(t, "UPDATE pgexport.export_jobs SET run_at = now(); NOTIFY export_jobs")
			s.wantOnly(id, s.copyOfOrders())
		})
	}
}

func TestInteropCancelEndsAJobThatS3Holds(t *testing.T) {
	t.Parallel()
	s := newS3Site(t, twoPartsOfOrders)
	s.storage += "?timeout=1h"
	stall := s.bucket.Inject(s3test.Stall, s3test.PartsFrom(1))
	s.serve()
	id := s.insert(allOrdersAsData)
	pgtest.Eventually(t, "the upload stalls", func() bool { return stall.Hits() > 0 })

	s.app.Exec(t, "SELECT pgexport.cancel($1)", id)
	s.waitFor(id, "cancelled")
	pgtest.Eventually(t, "the bucket is empty", func() bool { return len(s.bucket.Uploads(t))+len(s.bucket.Objects(t)) == 0 })
}

func TestInteropTheJanitorAbortsAKilledDaemonsUpload(t *testing.T) {
	t.Parallel()
	s := newS3Site(t, twoPartsOfOrders)
	id := s.insert(allOrdersAsData)
	s.killAt(s3test.PartsFrom(2))
	s.serve()
	s.wantOnly(id, s.copyOfOrders())
}

func TestInteropAKeysetJobResumesOnS3(t *testing.T) {
	t.Parallel()
	s := newS3Site(t, threePartsOfOrders)
	s.dba.Exec(t, "UPDATE pgexport.export_reports SET consistency = 'keyset'")
	want := s.copyOfOrders()
	id := s.insert(allOrdersAsData)
	s.killAt(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/000002") && s3test.PartsFrom(1)(r) })

	// A job that started over would see this.
	s.dba.Exec(t, "UPDATE orders SET note = 'changed' WHERE id = 1")
	s.serve()
	s.wantOnly(id, want)
}

func TestInteropWithoutPresigningTheDaemonServesTheObject(t *testing.T) {
	t.Parallel()
	s := newS3Site(t, 1000)
	s.storage += "?presign=false"
	daemon, want := s.serve(), s.copyOfOrders()
	link := s.link(daemon, s.waitFor(s.insert(allOrdersAsData), "done").ID)

	if got, response := fetch(t, link, http.StatusOK); !bytes.Equal(got, want) || response.Request.URL.Host != daemon.HTTP {
		t.Errorf("%s sent %d bytes of %d", response.Request.URL.Host, len(got), len(want))
	}
	if got, _ := fetch(t, link, http.StatusPartialContent, "Range", "bytes=100-199"); !bytes.Equal(got, want[100:200]) {
		t.Errorf("the range is %q", got)
	}
}

func TestInteropADaemonExpiresOnlyItsOwnStoresObjects(t *testing.T) {
	t.Parallel()
	s, other := newS3Site(t, 1000), s3test.New(t)
	first := s.serve()
	kept := s.waitFor(s.insert(allOrdersAsData), "done")
	first.stop()
	s.serve("--storage", other.Location)
	own := s.waitFor(s.insert(allOrdersAsData), "done")

	s.dba.Exec(t, "UPDATE pgexport.export_jobs SET expires_at = now(); NOTIFY pgexport_stop")
	s.waitFor(own.ID, "expired")
	pgtest.Eventually(t, "the expired object is gone", func() bool { return len(other.Objects(t)) == 0 })
	s.wantOnly(kept.ID, s.copyOfOrders())

	s.serve()
	s.waitFor(kept.ID, "expired")
	pgtest.Eventually(t, "its own daemon removes the other object", func() bool { return len(s.bucket.Objects(t)) == 0 })
}
