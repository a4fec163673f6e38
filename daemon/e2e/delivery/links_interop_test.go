//go:build interop

package e2e

import (
	"bytes"
	"mime"
	"net/http"
	"testing"

	"pgexport/jobs/store/s3test"
	"pgexport/sql/pgtest"
)

func TestInteropALinkRedirectsToS3UntilItIsErased(t *testing.T) {
	t.Parallel()
	bucket := s3test.New(t)
	s := newSite(t)
	s.storage, s.env = bucket.Location, bucket.Env
	s.loadOrders(1000)
	maker := s.serve()
	j := s.waitFor(s.insert(`{"report": "orders", "tenant_id": "42", "compression": "gzip", "file_name": "Заказы; 100% + 注文"}`), "done")
	maker.stop()

	daemon := s.serve()
	link := s.link(daemon, j.ID)
	got, response := fetch(t, link, http.StatusOK)
	_, disposition, err := mime.ParseMediaType(response.Header.Get("Content-Disposition"))
	must(t, err)
	if !bytes.Equal(got, bucket.Read(t, j.FileLocation)) || response.Request.URL.Host == daemon.HTTP ||
		disposition["filename"] != "Заказы; 100% + 注文.csv.gz" || response.Header.Get("Content-Type") != "application/gzip" {
		t.Errorf("%s sent %d bytes of %d, with %v", response.Request.URL.Host, len(got), j.BytesDone, response.Header)
	}
	if rest, _ := fetch(t, link, http.StatusPartialContent, "Range", "bytes=100-"); !bytes.Equal(rest, got[100:]) {
		t.Error("a range differs from the file")
	}

	s.app.Exec(t, "SELECT pgexport.erase('42')")
	fetch(t, link, http.StatusForbidden)
	pgtest.Eventually(t, "the object is gone", func() bool { return len(bucket.Objects(t)) == 0 })
}
