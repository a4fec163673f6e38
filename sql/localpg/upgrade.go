package localpg

import (
	"context"
	"fmt"
)

// Upgrade stops s, and moves its data by pg_upgrade to a new server of the
// installation that [Find] returns. Its caller closes both.
func (s *Server) Upgrade(ctx context.Context) (*Server, error) {
	installation, err := Find(ctx)
	if err != nil {
		return nil, err
	}
	s.Stop()
	next := &Server{Installation: installation, options: s.options, password: s.password}
	err = next.create(ctx, func(ctx context.Context) error {
		var flags []string
		if s.Major < 18 && next.Major >= 18 {
			flags = append(flags, "--no-data-checksums") // the two must agree, and 18 changed the default
		}
		if err := next.initdbWith(ctx, flags...); err != nil {
			return err
		}
		return next.run(ctx, "pg_upgrade", "--old-bindir", s.BinDir, "--old-datadir", s.DataDir(),
			"--new-bindir", next.BinDir, "--new-datadir", next.DataDir(), "--username", Superuser, "--no-sync")
	})
	if err != nil {
		return nil, fmt.Errorf("upgrade from %d to %d: %w", s.Major, next.Major, err)
	}
	return next, nil
}
