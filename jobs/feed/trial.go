package feed

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"

	"pgexport/jobs/source"
	"pgexport/sql"
)

// Try goes as far toward the mark as it can without running anything, and returns what a job
// would fail on.
func (m *Mark) Try(ctx context.Context, primary *source.Source, scope source.Scope) error {
	return primary.Rehearse(ctx, func(ctx context.Context, c *source.Conn) error {
		if err := m.begin(ctx, c, scope, source.LockTimeout(2*time.Second)); err != nil {
			return err
		}
		if scope.Relation != "" {
			if err := try(ctx, c, "SELECT "+m.selectList()+" FROM "+scope.Relation+" AS s"); err != nil {
				return fmt.Errorf("read the source: %w", err)
			}
		}
		if err := try(ctx, c, m.SQL); err != nil {
			return fmt.Errorf("mark_sql: %w", err)
		}
		return nil
	})
}

// try parses a statement and checks its privileges. EXPLAIN's other errors prove nothing: it
// refuses CALL, and evaluates policies that may need a tenant.
func try(ctx context.Context, c *source.Conn, statement string) error {
	if _, err := c.Run(ctx, "SAVEPOINT trial"); err != nil {
		return err
	}
	if _, err := c.PgConn().Prepare(ctx, "", statement, nil); err != nil {
		return err
	}
	if _, err := c.PgConn().ExecParams(ctx, "EXPLAIN "+statement, nil, nil, nil, nil).Close(); sql.State(err) == pgerrcode.InsufficientPrivilege {
		return err
	}
	_, err := c.Run(ctx, "ROLLBACK TO trial")
	return err
}
