//go:build interop

package s3_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"pgexport/jobs/store"
	"pgexport/jobs/store/s3test"
	"pgexport/jobs/store/stores"
	"pgexport/jobs/store/storetest"
	"pgexport/sql/pgtest"
)

func newS3(t *testing.T, suffix string) (storetest.Subject, *s3test.Prefix) {
	prefix := s3test.New(t)
	return storetest.Subject{Store: storetest.Open(t, prefix.Location+suffix), URL: prefix.Location, Contents: func() []string {
		files := prefix.Objects(t)
		for _, key := range prefix.Uploads(t) {
			files = append(files, key+" (open upload)")
		}
		return files
	}}, prefix
}

func TestInteropS3Conforms(t *testing.T) {
	t.Parallel()
	storetest.Conform(t, func(t *testing.T) storetest.Subject {
		s, _ := newS3(t, "")
		return s
	})
}

func upload(ctx context.Context, s store.Store, key string, content []byte) error {
	w, err := s.Create(ctx, key)
	if err != nil {
		return err
	}
	defer w.Abort()
	if err := storetest.Feed(w, content); err != nil {
		return err
	}
	return w.Commit()
}

func TestInteropS3Faults(t *testing.T) {
	t.Parallel()
	const twoParts = store.MinSegment + 1000
	wholeFile := func(r *http.Request) bool { return r.Method == http.MethodPut }
	for name, c := range map[string]struct {
		fault s3test.Fault
		match s3test.Match
		size  int
	}{
		"a part is cut":             {s3test.Cut, s3test.PartsFrom(2), storetest.SeveralParts},
		"a part gets 503":           {s3test.Unavailable, s3test.PartsFrom(2), storetest.SeveralParts},
		"a part's reply is lost":    {s3test.LoseReply, s3test.PartsFrom(2), twoParts},
		"the first reply is lost":   {s3test.LoseReply, s3test.Begin, twoParts},
		"the last reply is lost":    {s3test.LoseReply, s3test.Complete, twoParts},
		"a small file is cut":       {s3test.Cut, wholeFile, 1000},
		"a small file's reply lost": {s3test.LoseReply, wholeFile, 1000},
	} {
		t.Run(name+" once", func(t *testing.T) {
			t.Parallel()
			s, prefix := newS3(t, "")
			injection := prefix.Inject(c.fault, s3test.Once(c.match))
			must(t, upload(t.Context(), s, "a.csv", storetest.Noise[:c.size]))
			storetest.WantFile(t, s, "a.csv", storetest.Noise[:c.size])
			s.WantContents(t, "a.csv")
			if injection.Hits() != 1 {
				t.Errorf("%d requests met the fault", injection.Hits())
			}
		})
		t.Run(name+" every time", func(t *testing.T) {
			t.Parallel()
			s, prefix := newS3(t, "")
			prefix.Inject(c.fault, c.match)
			storetest.WantError(t, upload(t.Context(), s, "a.csv", storetest.Noise[:c.size]), "a.csv")
			s.WantContents(t)
		})
	}
}

// A short timeout can also fail a healthy request on a busy machine, so this
// relies on it for nothing but failing.
func TestInteropS3StallTimesOutAndIsTriedAgain(t *testing.T) {
	t.Parallel()
	s, prefix := newS3(t, "")
	impatient := storetest.Open(t, prefix.Location+"?timeout=2s")
	stall := prefix.Inject(s3test.Stall, s3test.PartsFrom(1))
	storetest.WantError(t, upload(t.Context(), impatient, "a.csv", storetest.Noise), "timeout")
	if stall.Hits() <= 3 {
		t.Errorf("%d requests stalled, so none of the three parts in flight was sent again", stall.Hits())
	}
	must(t, s.Remove(t.Context(), "a.csv"))
	s.WantContents(t)
}

func TestInteropS3StallBlocksTheWriterUntilItsContextEnds(t *testing.T) {
	t.Parallel()
	s, prefix := newS3(t, "?timeout=1h")
	injection := prefix.Inject(s3test.Stall, func(r *http.Request) bool { return !s3test.Begin(r) })
	ctx, cancel := context.WithCancelCause(t.Context())
	w := storetest.Begin(ctx, t, s, "a.csv", nil)
	cause := errors.New("cancelled by the user")
	var written atomic.Int64
	failed := make(chan error)
	go func() {
		n, err := w.Write(storetest.Noise)
		written.Store(int64(n))
		w.Abort() // stalls too, and must not hold us
		failed <- err
	}()
	pgtest.Eventually(t, "every buffer is in flight", func() bool { return injection.Hits() >= 3 })
	cancel(cause)

	if err := <-failed; !errors.Is(err, cause) || written.Load() != 3*store.MinSegment {
		t.Errorf("got %v after %d bytes, want the context's cause after three parts", err, written.Load())
	}
	prefix.Heal()
	must(t, s.Remove(t.Context(), "a.csv"))
	s.WantContents(t)
}

func TestInteropS3FailedJoinLeavesOnlyItsSegments(t *testing.T) {
	t.Parallel()
	s, prefix := newS3(t, "")
	segments := []store.Segment{storetest.Put(t, s, "s/1", storetest.Noise[:store.MinSegment]), storetest.Put(t, s, "s/2", storetest.Noise[:10])}
	prefix.Inject(s3test.Unavailable, s3test.PartsFrom(2))
	storetest.WantError(t, s.Join(t.Context(), "joined", segments), "503")
	s.WantContents(t, "s/1", "s/2")
}

func TestInteropS3CutDownloadIsAnError(t *testing.T) {
	t.Parallel()
	s, prefix := newS3(t, "")
	storetest.Put(t, s, "a.csv", storetest.Noise[:1<<20])
	prefix.Inject(s3test.Cut, s3test.Any)
	r, err := s.Open(t.Context(), "a.csv")
	must(t, err)
	defer r.Close()
	_, err = io.ReadAll(r)
	storetest.WantError(t, err, "unexpected EOF")
}

func TestInteropS3SendsASmallFileInOnePlainRequest(t *testing.T) {
	t.Parallel()
	s, prefix := newS3(t, "")
	var requests atomic.Int64
	prefix.Inject(s3test.Unavailable, func(r *http.Request) bool {
		requests.Add(1)
		for name := range r.Header {
			if strings.Contains(name, "Checksum") || name == "X-Amz-Trailer" {
				t.Errorf("sent %s, which not every store takes", name)
			}
		}
		return false
	})
	storetest.Put(t, s, "a.csv", storetest.Noise[:store.MinSegment])
	if requests.Load() != 1 {
		t.Errorf("made %d requests", requests.Load())
	}
}

func TestInteropS3Presign(t *testing.T) {
	t.Parallel()
	s, prefix := newS3(t, "/a b+ü")
	must(t, s.Join(t.Context(), "a.csv", []store.Segment{storetest.Put(t, s, "s/1", []byte("id\n1\n"))}))
	const disposition = `attachment; filename="a b.csv"; filename*=UTF-8''%E6%B3%A8%E6%96%87.csv`
	link, err := s.Presign(t.Context(), "a.csv", disposition, "text/csv; charset=utf-8")
	must(t, err)

	response, err := http.Get(link)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	if string(body) != "id\n1\n" || response.Header.Get("Content-Disposition") != disposition ||
		response.Header.Get("Content-Type") != "text/csv; charset=utf-8" {
		t.Errorf("got %q with %v", body, response.Header)
	}
	parsed, err := url.Parse(link)
	must(t, err)
	if expires := parsed.Query().Get("X-Amz-Expires"); expires != "60" {
		t.Errorf("the link lasts %s seconds", expires)
	}

	if link, err := storetest.Open(t, prefix.Location+"?presign=false").Presign(t.Context(), "a.csv", "", ""); link != "" || err != nil {
		t.Errorf("with presign=false: got %q, %v", link, err)
	}
}

func TestInteropS3IDOutlivesItsMarkerAndTheEndpointsName(t *testing.T) {
	s, prefix := newS3(t, "")
	prefix.Delete(t, ".pgexport-store")
	if id := storetest.Open(t, prefix.Location).ID(); id != s.ID() {
		t.Errorf("without the marker, the id changed from %s to %s", s.ID(), id)
	}
	t.Setenv("AWS_ENDPOINT_URL_S3", prefix.DirectEndpoint())
	t.Setenv("AWS_REGION", "")
	if id := storetest.Open(t, prefix.Location).ID(); id != s.ID() {
		t.Errorf("by another endpoint, the id changed from %s to %s", s.ID(), id)
	}
}

func TestInteropS3Misconfigured(t *testing.T) {
	prefix := s3test.New(t)
	_, err := stores.Open(t.Context(), "s3://misspelt/x", 0o600)
	storetest.WantError(t, err, "NoSuchBucket")
	if errors.Is(err, fs.ErrNotExist) {
		t.Error("a missing bucket passes for a missing file")
	}
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	_, err = stores.Open(t.Context(), prefix.Location, 0o600)
	storetest.WantError(t, err, "SignatureDoesNotMatch")
}
