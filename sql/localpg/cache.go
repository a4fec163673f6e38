package localpg

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// initFromCache unpacks the data directory from the cache, where the first
// server of each installation leaves it.
func (s *Server) initFromCache(ctx context.Context) error {
	postgres, err := os.Stat(s.Program("postgres"))
	if err != nil {
		return err
	}
	build := sha256.Sum256(fmt.Append(nil, s.BinDir, postgres.Size(), postgres.ModTime().Unix()))
	path := filepath.Join(s.options.Cache, fmt.Sprintf("initdb-%d-%x.tar", s.Major, build[:8]))

	archive, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := s.initdb(ctx); err != nil {
			return err
		}
		return s.pack(ctx, path)
	}
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := s.feed(ctx, archive, "tar", "-xf", "-"); err != nil {
		return err
	}
	setPassword := fmt.Sprintf("ALTER ROLE %s PASSWORD '%s'\n", Superuser, Secret(s.password))
	return s.feed(ctx, strings.NewReader(setPassword), s.Program("postgres"),
		"--single", "-F", "-D", s.DataDir(), "-c", "exit_on_error=on", "postgres")
}

// pack archives the data directory. The file appears whole, since other
// processes may be looking for it.
func (s *Server) pack(ctx context.Context, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft := path + "." + filepath.Base(s.dir.Path)
	defer os.Remove(draft)
	tar := exec.CommandContext(ctx, "tar", "-cf", draft, "-C", s.dir.Path, filepath.Base(s.DataDir()))
	if output, err := tar.CombinedOutput(); err != nil {
		return fmt.Errorf("tar: %w\n%s", err, output)
	}
	return os.Rename(draft, path)
}
