package export

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// planningTimeout bounds an estimate: the planner runs stable functions, which may be slow.
const planningTimeout = 2 * time.Second

// Estimate returns the planner's row count for spec. It does not run the query, and fails at once
// if the source is locked.
func (s *Source) Estimate(ctx context.Context, spec Spec) (rows int64, err error) {
	spec.Tag = "pgexport estimate" // not an attempt, so that nobody takes it for a stray one
	err = s.readers.use(ctx, func(ctx context.Context, c *conn) error {
		settings := []Setting{noWait, {"statement_timeout", milliseconds(planningTimeout)}}
		if _, err := c.run(ctx, beginReadOnly+spec.setLocals(c, settings)); err != nil {
			return fmt.Errorf("open the source: %w", err)
		}
		whole, err := c.explain(ctx, spec.Plan.rows())
		rows = whole.rows()
		_, _ = c.run(ctx, "ROLLBACK") // if this fails, release closes the connection
		return err
	})
	return rows, err
}

// estimate is the top node of a query's plan.
type estimate struct {
	Rows        float64 `json:"Plan Rows"`
	Width       float64 `json:"Plan Width"`
	StartupCost float64 `json:"Startup Cost"`
	TotalCost   float64 `json:"Total Cost"`

	Node   string     `json:"Node Type"`
	Inputs []estimate `json:"Plans"`
}

func (e estimate) rows() int64 { return int64(min(e.Rows, 1e18)) }

// explain goes by the extended protocol, which takes only one statement.
func (c *conn) explain(ctx context.Context, query string) (estimate, error) {
	result := c.PgConn().ExecParams(ctx, "EXPLAIN (FORMAT json) "+query, nil, nil, nil, nil).Read()
	if result.Err != nil {
		return estimate{}, fmt.Errorf("plan the query: %w", result.Err)
	}
	var plans [1]struct{ Plan estimate }
	if err := json.Unmarshal(result.Rows[0][0], &plans); err != nil {
		return estimate{}, fmt.Errorf("read the query's plan: %w", err)
	}
	return plans[0].Plan, nil
}
