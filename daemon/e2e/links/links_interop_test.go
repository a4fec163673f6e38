//go:build interop

package links

import (
	"bytes"
	"mime"
	"net/http"
	"testing"

	"pgexport/daemon/e2e/rig"
	"pgexport/jobs/store/s3test"
	"pgexport/sql/pgtest"
)

func TestInteropALinkRedirectsToS3UntilItIsErased(t *testing.T) {
	t.Parallel()
	bucket := s3test.New(t)
	s := rig.NewSite(t)
	s.Storage, s.Env = bucket.Location, bucket.Env
	s.LoadOrders(1000)
	maker := s.Serve()
	j := s.WaitFor(s.Insert(`{"report": "orders", "tenant_id": "42", "compression": "gzip", "file_name": "Заказы; 100% + 注文"}`), "done")
	maker.Stop()

	daemon := s.Serve()
	link := s.Link(daemon, j.ID)
	got, response := rig.Fetch(t, link, http.StatusOK)
	_, disposition, err := mime.ParseMediaType(response.Header.Get("Content-Disposition"))
	rig.Must(t, err)
	if !bytes.Equal(got, bucket.Read(t, j.FileLocation)) || response.Request.URL.Host == daemon.HTTP ||
		disposition["filename"] != "Заказы; 100% + 注文.csv.gz" || response.Header.Get("Content-Type") != "application/gzip" {
		t.Errorf("%s sent %d bytes of %d, with %v", response.Request.URL.Host, len(got), j.BytesDone, response.Header)
	}
	if rest, _ := rig.Fetch(t, link, http.StatusPartialContent, "Range", "bytes=100-"); !bytes.Equal(rest, got[100:]) {
		t.Error("a range differs from the file")
	}

	s.App.Exec(t, "SELECT pgexport.erase('42')")
	rig.Fetch(t, link, http.StatusForbidden)
	pgtest.Eventually(t, "the object is gone", func() bool { return len(bucket.Objects(t)) == 0 })
}
