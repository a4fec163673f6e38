package source

import (
	"testing"

	"pgexport/jobs/source/pace"
	"pgexport/sql/pgtest"
)

func censusOf(t *testing.T, db *pgtest.DB) pace.Census {
	t.Helper()
	s := open(t, db.URL)
	defer s.Close()
	if naps, late, err := s.Nap(t.Context()); err != nil || late > naps {
		t.Errorf("%d of %d naps were late: %v", late, naps, err)
	}
	census, err := s.Census(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return census
}

func TestALoginWithNoGrantSeesTheServersLoad(t *testing.T) {
	t.Parallel()
	db := pgtest.NewServer(t, "max_connections=53", "superuser_reserved_connections=3", "autovacuum=off").Empty(t)
	for _, statements := range []string{"BEGIN; SELECT 1", "SELECT 1", "SET application_name = 'pgexport job 1'; BEGIN; SELECT 1"} {
		if _, err := db.Conn(t).Exec(t.Context(), statements); err != nil {
			t.Fatal(err)
		}
	}
	stranger, super := db.Role(t, "stranger"), db.Super(t)
	pgtest.Eventually(t, "the census shows them", func() bool {
		got := censusOf(t, stranger)
		others := pgtest.Value[int64](t, super, "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND usename <> $1", stranger.User)
		return len(got.Open) == 1 && got.Exports == 1 && got.Spare == 40-others-1 && got.Commits > 0 && !got.Pooled && !got.At.IsZero()
	})
}
