package disk_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"pgexport/jobs/store"
	"pgexport/jobs/store/stores"
	"pgexport/jobs/store/storetest"
)

func newDisk(t *testing.T) storetest.Subject {
	dir := filepath.Join(t.TempDir(), "new", "exports")
	return storetest.Subject{Store: storetest.Open(t, dir), URL: dir, Contents: func() (files []string) {
		must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && path != ".pgexport-store" {
				files = append(files, path)
			}
			return err
		}))
		return files
	}}
}

func TestDiskConforms(t *testing.T) { storetest.Conform(t, newDisk) }

func TestFileModeOverridesTheUmask(t *testing.T) {
	for _, mode := range []fs.FileMode{0o400, 0o600, 0o640, 0o666} {
		dir := filepath.Join(t.TempDir(), "exports")
		s, err := stores.Open(t.Context(), dir, mode)
		must(t, err)
		storetest.Put(t, s, "a.csv", []byte("a"))
		file, err := os.Stat(filepath.Join(dir, "a.csv"))
		must(t, err)
		parent, err := os.Stat(dir)
		must(t, err)
		if file.Mode() != mode || mode&0o077 == 0 && parent.Mode().Perm() != 0o700 {
			t.Errorf("mode %v gave the file %v and its directory %v", mode, file.Mode(), parent.Mode())
		}
	}
	_, err := stores.Open(t.Context(), t.TempDir(), 0o1200) // 640, read as decimal
	storetest.WantError(t, err, "such as 0640")
}

func TestLinksDoNotLeadOutOfTheDirectory(t *testing.T) {
	s, outside := newDisk(t), t.TempDir()
	secret := filepath.Join(outside, "secret")
	must(t, os.WriteFile(secret, []byte("kept"), 0o600))
	must(t, os.Symlink(outside, filepath.Join(s.URL, "dir")))
	must(t, os.Symlink(secret, filepath.Join(s.URL, "file")))
	must(t, os.Symlink(secret, filepath.Join(s.URL, "new.partial")))

	for _, key := range []string{"file", "dir/secret"} {
		_, err := s.Open(t.Context(), key)
		storetest.WantError(t, err, "escapes")
	}
	for _, key := range []string{"new", "dir/new"} {
		_, err := s.Create(t.Context(), key)
		storetest.WantError(t, err, key)
	}
	storetest.WantError(t, s.Remove(t.Context(), "dir/secret"), "escapes")
	must(t, s.Remove(t.Context(), "dir"))

	content, err := os.ReadFile(secret)
	must(t, err)
	if entries, _ := os.ReadDir(outside); len(entries) != 1 || string(content) != "kept" {
		t.Errorf("outside there is now %v, with %q", entries, content)
	}
}

func TestDaemonsThatStartTogetherAgreeOnTheID(t *testing.T) {
	dir := t.TempDir()
	ids := make([]string, 16)
	var wg sync.WaitGroup
	for i := range ids {
		wg.Go(func() {
			s, err := stores.Open(t.Context(), dir, 0o600)
			if err != nil {
				t.Error(err)
				return
			}
			ids[i] = s.ID()
		})
	}
	wg.Wait()
	if len(slices.Compact(ids)) != 1 {
		t.Errorf("got the ids %q", ids)
	}
}

func TestAMissingDirectoryIsAFailure(t *testing.T) {
	s := newDisk(t)
	must(t, os.RemoveAll(s.URL))
	_, checkErr := store.Check(t.Context(), s)
	storetest.WantError(t, checkErr, "no such file")
	// The volume may come back with the file on it.
	storetest.WantError(t, s.Remove(t.Context(), "a.csv"), "no such file")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
