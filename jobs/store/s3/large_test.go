//go:build large

package s3_test

import (
	"hash/crc32"
	"io"
	"testing"

	"pgexport/jobs/store/s3test"
	"pgexport/jobs/store/storetest"
)

// Past 5 GB the parts grow, and the writer's buffers with them.
func TestLargeS3FileCrossesIntoLargerParts(t *testing.T) {
	const size = 5200 << 20
	s := storetest.Open(t, s3test.New(t).Location)
	w := storetest.Begin(t.Context(), t, s, "a.csv", nil)
	want, got := crc32.NewIEEE(), crc32.NewIEEE()
	for written := 0; written < size; written += len(storetest.Noise) {
		must(t, storetest.Feed(io.MultiWriter(w, want), storetest.Noise))
	}
	must(t, w.Commit())

	r, err := s.Open(t.Context(), "a.csv")
	must(t, err)
	defer r.Close()
	n, err := io.Copy(got, r)
	must(t, err)
	if n < size || got.Sum32() != want.Sum32() {
		t.Errorf("read back %d bytes, which are not those written", n)
	}
}
