package export

import (
	"context"
	"fmt"

	"github.com/jackc/pgerrcode"

	"pgexport/sql"
)

// TryMark goes as far toward a plan's mark as it can without running anything, and returns what a
// job would fail on. It needs only the plan's Mark, RunAs and Relation.
func (s *Source) TryMark(ctx context.Context, plan Plan) error {
	spec := Spec{Plan: plan, Tag: "pgexport check"}
	return s.markers.use(ctx, func(ctx context.Context, c *conn) error {
		defer func() { _, _ = c.run(ctx, "ROLLBACK") }() // if this fails, release closes the connection
		if _, err := c.run(ctx, spec.beginMarking(c, Setting{"lock_timeout", "2s"})); err != nil {
			return fmt.Errorf("create pgexport_batch: %w", err)
		}
		if plan.Relation != "" {
			if err := c.try(ctx, "SELECT "+plan.Mark.selectList()+" FROM "+plan.Relation+" AS s"); err != nil {
				return fmt.Errorf("read the source: %w", err)
			}
		}
		if err := c.try(ctx, plan.Mark.SQL); err != nil {
			return fmt.Errorf("mark_sql: %w", err)
		}
		return nil
	})
}

// try parses a statement and checks its privileges. EXPLAIN's other errors prove nothing: it
// refuses CALL, and evaluates policies that may need a tenant.
func (c *conn) try(ctx context.Context, statement string) error {
	if _, err := c.run(ctx, "SAVEPOINT trial"); err != nil {
		return err
	}
	if _, err := c.PgConn().Prepare(ctx, "", statement, nil); err != nil {
		return err
	}
	if _, err := c.PgConn().ExecParams(ctx, "EXPLAIN "+statement, nil, nil, nil, nil).Close(); sql.State(err) == pgerrcode.InsufficientPrivilege {
		return err
	}
	_, err := c.run(ctx, "ROLLBACK TO trial")
	return err
}
