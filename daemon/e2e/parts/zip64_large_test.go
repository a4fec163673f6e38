//go:build large

package parts

import (
	"strings"
	"testing"
	"time"

	"pgexport/daemon/e2e/rig"
)

// The members are stored, so the later ones lie at offsets that need ZIP64.
func TestLargeZipPast4GiB(t *testing.T) {
	s := rig.NewSite(t)
	s.DBA.Exec(t, `CREATE TABLE noise (bytes bytea); ALTER TABLE noise ALTER bytes SET STORAGE external;
		INSERT INTO noise SELECT string_agg(sha512(n::text::bytea), '') FROM generate_series(1, 16384) AS n;
		CREATE VIEW v AS SELECT generate_series(1, 4300) AS n, bytes FROM noise`)
	s.AddReport("v", `{}`)
	s.Serve()
	id := s.Insert(`{"report": "v", "format": "parquet", "options": {"max_file_bytes": 1000000000}}`)
	for status := ""; status != "done" && status != "failed"; status = s.Job(id).Status {
		time.Sleep(time.Second) // WaitFor has less patience
	}
	job := s.WaitFor(id, "done")
	if job.BytesDone <= 4<<30 {
		t.Fatalf("the zip has only %d bytes", job.BytesDone)
	}

	path := strings.TrimPrefix(job.FileLocation, "file://")
	run(t, "", "unzip", "-tq", path)
	want(t, "Python", run(t, "", "python3", "-c", `import json, sys, zipfile
z = zipfile.ZipFile(sys.argv[1])
files = json.load(z.open('manifest.json'))['files']
print(z.testzip(), sum(f['rows'] for f in files), all(f['bytes'] == z.getinfo(f['name']).file_size <= 10**9 for f in files))`, path), "None 4300 True")
}
