//go:build interop

package s3_test

import (
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"pgexport/jobs/store"
	"pgexport/jobs/store/s3test"
	"pgexport/jobs/store/storetest"
)

// wantCaveats takes a word of each caveat, with a "!" before those that need a fix.
func wantCaveats(t *testing.T, s store.Store, want ...string) {
	t.Helper()
	caveats, err := store.Check(t.Context(), s)
	must(t, err)
	if len(caveats) != len(want) {
		t.Fatalf("got %q, want %q", caveats, want)
	}
	for i, caveat := range caveats {
		if words, needsFix := strings.CutPrefix(want[i], "!"); !strings.Contains(caveat.Detail, words) || needsFix != (caveat.Fix != "") {
			t.Errorf("got %q, want %q", caveat, want[i])
		}
	}
}

func TestInteropS3OnOtherServices(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		imitation s3test.Imitation // nil for the real MinIO
		options   string
		caveats   []string
	}{
		"Google":            {s3test.Google, "", []string{"does not join"}},
		"R2":                {s3test.R2, "", []string{"!equal parts"}},
		"R2 with part_size": {s3test.R2, "?part_size=6MiB", []string{"62 GB", "does not join"}},
		"B2":                {s3test.B2, "", []string{"!keeps versions"}},
		"Object Lock":       {s3test.ObjectLock, "", []string{"!keeps versions"}},
		"MinIO":             {nil, "", []string{"lists no uploads"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			prefix := s3test.New(t)
			if c.imitation == nil {
				prefix.MoveToMinIO(t)
			} else {
				prefix.Imitate(c.imitation)
			}
			s := storetest.Open(t, prefix.Location+c.options)
			wantCaveats(t, s, c.caveats...)

			const first, second, end = store.MinSegment, 11<<20 + 7, 13 << 20
			must(t, s.Join(t.Context(), "a.csv", []store.Segment{
				storetest.Put(t, s, "s/1", storetest.Noise[:first]),
				storetest.Put(t, s, "s/2", storetest.Noise[first:second]),
				storetest.Put(t, s, "s/3", storetest.Noise[second:end]),
			}))
			storetest.WantFile(t, s, "a.csv", storetest.Noise[:end])

			unfinished := storetest.Begin(t.Context(), t, s, "b.csv", storetest.Noise[:7<<20])
			must(t, s.Remove(t.Context(), "b.csv"))
			storetest.WantError(t, unfinished.Commit(), "b.csv")
			must(t, s.Remove(t.Context(), "s"))
			if objects, uploads := prefix.Objects(t), prefix.Uploads(t); len(objects) != 1 || len(uploads) != 0 {
				t.Errorf("left the objects %q and the uploads %q", objects, uploads)
			}
		})
	}
}

func TestInteropS3JoinsWithoutReadingWhereItCan(t *testing.T) {
	t.Parallel()
	s, prefix := newS3(t, "")
	segments := []store.Segment{storetest.Put(t, s, "s/1", storetest.Noise[:store.MinSegment]), storetest.Put(t, s, "s/2", storetest.Noise[:10])}
	prefix.Inject(s3test.Forbidden, func(r *http.Request) bool { return r.Method == http.MethodGet })
	must(t, s.Join(t.Context(), "joined", segments))
}

func TestInteropS3PartSizeSetsEveryPart(t *testing.T) {
	t.Parallel()
	s, prefix := newS3(t, "?part_size=6MiB")
	var whole atomic.Int64
	prefix.Inject(s3test.Forbidden, func(r *http.Request) bool {
		if r.ContentLength == 6<<20 {
			whole.Add(1)
		}
		return false
	})
	storetest.Put(t, s, "a.csv", storetest.Noise[:13<<20])
	if whole.Load() != 2 {
		t.Errorf("%d parts had the size", whole.Load())
	}
}

func TestInteropS3CheckFailsOnlyWhereJobsWould(t *testing.T) {
	t.Parallel()
	s, prefix := newS3(t, "?part_size=5MiB&presign_for=2h")
	prefix.Inject(s3test.Forbidden, s3test.Begin)
	_, err := store.Check(t.Context(), s.Store)
	storetest.WantError(t, err, "multipart")
	s.WantContents(t)

	prefix.Inject(s3test.Forbidden, func(r *http.Request) bool {
		return r.Method == http.MethodDelete || r.URL.Query().Has("X-Amz-Signature")
	})
	wantCaveats(t, s.Store, "52 GB", "does not join", "!downloads would fail", "!will not expire")

	link, err := s.Presign(t.Context(), "a.csv", "", "")
	must(t, err)
	if parsed, err := url.Parse(link); err != nil || parsed.Query().Get("X-Amz-Expires") != "7200" {
		t.Errorf("the link is %s", link)
	}
}
