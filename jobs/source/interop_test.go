//go:build interop

package source

import (
	"testing"

	"pgexport/sql/pgtest"
)

func TestInteropTheCensusNoticesPgBouncer(t *testing.T) {
	t.Parallel()
	if got := censusOf(t, pgtest.PgBouncer(t, pgtest.Empty(t))); !got.Pooled {
		t.Errorf("got %+v", got)
	}
}
