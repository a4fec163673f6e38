package e2e

import (
	"bytes"
	"os"
	"testing"

	"pgexport/sql/pgtest"
)

func TestRunNeverLosesAFeedsFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(20_000)
	sh := newShell(t, s.dba)
	sh.start("run", "feed", "-o", "feed.csv").want(2, "must be kept", "--storage")
	sh.start("run", "all_orders", "-o", "feed.csv", "--acknowledge").want(2, "is for a feed")

	// The rows are marked, and then the file cannot be saved.
	reader, writer, err := os.Pipe()
	must(t, err)
	must(t, reader.Close())
	defer writer.Close()
	run := sh.prepare("run", "feed", "-o", "-", "--storage", s.storage, "--acknowledge")
	run.cmd.Stdout = writer
	run.start().want(141, "pgexport run --job")
	j := s.newestJob()
	acknowledged := func() bool {
		return pgtest.Value[bool](t, s.app, "SELECT acknowledged_at IS NOT NULL FROM pgexport.export_jobs WHERE id = $1", j.ID)
	}

	sh.start("run", "--job", j.ID, "-o", "feed.csv").want(0, "File 1 of the feed stays")
	if acknowledged() || !bytes.Equal(sh.read("feed.csv"), s.file(j)) {
		t.Error("the file was acknowledged unasked, or is not the stored one")
	}
	sh.start("run", "--job", j.ID, "-o", "feed.csv", "--acknowledge").want(0)
	if !acknowledged() {
		t.Error("the file is not acknowledged")
	}
	s.wantSentOnce(20_000)
}

func TestAReportThatBecomesAFeedMarksNothingInATemporaryStore(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(100)
	s.setFeed("paused = true, mark_sql = NULL")
	run := newShell(t, s.dba).start("run", "feed", "-o", "feed.csv")
	run.await("is paused")

	s.setFeed("paused = false, mark_sql = $1", markOrders)
	run.want(4, "feed_file_is_kept")
	s.wantSentOnce(0)
}

func TestCheckTriesFeeds(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.loadFeed(10)
	s.check(0, []string{"warn daemons"}, "--http", "")

	s.dba.Exec(t, "REVOKE UPDATE (exported) ON orders FROM "+s.exporter.User)
	s.check(1, []string{"fail report feed", "warn daemons"}, "--http", "")
	s.wantSentOnce(0)
}
