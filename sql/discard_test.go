package sql_test

import (
	"testing"

	"pgexport/sql/pgtest"
	"pgexport/sql/pgtest/jobtest"
)

func TestDiscardRemovesOnlyAFileThatNobodyIsOwed(t *testing.T) {
	t.Parallel()
	q := jobtest.New(t)
	done := q.Add(t, `{}`).Start(t).Finish(t, nil)
	owed := q.Add(t, `{}`).Start(t).Finish(t, nil).Set(t, "sequence = 1, expires_at = NULL")

	done.Call(t, "discard")
	for name, job := range map[string]*jobtest.Job{"discarded": done, "unacknowledged": owed, "running": q.Add(t, `{}`).Start(t), "queued": q.Add(t, `{}`)} {
		if pgtest.Value[bool](t, q.App, "SELECT pgexport.discard($1)", job.ID) {
			t.Errorf("a job that is %s was discarded", name)
		}
	}
	if !pgtest.Value[bool](t, q.DB, "SELECT array_agg(key) = ARRAY[$1] FROM pgexport.unneeded_files()", done.Key) {
		t.Error("the janitor would not remove just the discarded file")
	}

	owed.Call(t, "acknowledge").Call(t, "discard")
	done.Call(t, "retry")
}

func TestTheApplicationCanAskForAFilesName(t *testing.T) {
	t.Parallel()
	q := jobtest.New(t)
	job := q.Add(t, `{"file_name": "März/April", "compression": "gzip"}`)
	name := func() string {
		return pgtest.Value[string](t, q.App, "SELECT coalesce(pgexport.download_name($1), 'null')", job.ID)
	}
	if got := name(); got != "März-April.csv.gz" {
		t.Errorf("the name is %q", got)
	}
	q.App.Exec(t, "SELECT pgexport.erase('42')")
	if got := name(); got != "null" {
		t.Errorf("an erased job has the name %q", got)
	}
}
