package export

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"pgexport/jobs/format"
)

const rowsTable = "pg_temp.pgexport_rows"

// repeatableNodes give the same rows each time in one snapshot, in whatever order they get theirs.
// A limit, DISTINCT ON or a window may break a tie another way, and a function may do anything.
var repeatableNodes = []string{
	"Seq Scan", "Index Scan", "Index Only Scan", "Bitmap Heap Scan", "Bitmap Index Scan", "BitmapAnd", "BitmapOr",
	"Nested Loop", "Hash Join", "Hash", "Merge Join", "Append", "Merge Append", "Gather", "Gather Merge",
	"Sort", "Incremental Sort", "Materialize", "Memoize", "Subquery Scan", "Values Scan", "Result",
}

func (e estimate) repeatable() bool {
	return slices.Contains(repeatableNodes, e.Node) &&
		!slices.ContainsFunc(e.Inputs, func(input estimate) bool { return !input.repeatable() })
}

// start is attempt.start for a file whose rows must be listed again, as the batch. Most sources can
// simply be read twice. Any other is read once, into a temporary table that then stands for it.
func (m *marker) start(ctx context.Context, c *conn) (*transaction, shape, error) {
	m.original, m.batchRows = m.Plan, m.Plan.markedRows()
	tx, s, err := m.attempt.start(ctx, c)
	if err != nil {
		return nil, s, err
	}

	both := m.Plan
	both.SelectList += ", " + both.Mark.each(func(i int, name, _ string) string { return "s." + name + " AS " + markAlias(i) })
	// A WITH query that calls a volatile function is never inlined, so it shows as a CTE Scan.
	plan, err := tx.explain(ctx, "WITH pgexport_rows AS ("+both.rows()+") TABLE pgexport_rows")
	if err != nil || plan.repeatable() {
		return tx, s, err
	}

	if err := m.end(ctx, tx); err != nil {
		return nil, s, err
	}
	if m.MaxRows > 0 {
		return m.copySource(ctx, c, fmt.Sprintf("%s LIMIT %d::pg_catalog.numeric + 1", both.rows(), m.MaxRows), s)
	}
	return m.copySource(ctx, c, both.rows(), s)
}

func (m *marker) copySource(ctx context.Context, c *conn, rows string, s shape) (*transaction, shape, error) {
	numbered := "SELECT pg_catalog.row_number() OVER () AS pgexport_order, r.* FROM (" + rows + ") AS r"
	tx, err := m.begin(ctx, c, beginOptions{
		temporary: "CREATE TEMPORARY TABLE " + rowsTable + " ON COMMIT DROP AS " + numbered + " WITH NO DATA",
	})
	if err != nil {
		return nil, s, err
	}
	// Nothing was locked between the two transactions.
	switch columns, err := tx.describe(ctx, m.Plan); {
	case err != nil:
		return nil, s, err
	case !slices.Equal(columns, s.columns):
		return nil, s, fmt.Errorf("%w: its columns changed", ErrSourceRewritten)
	}
	if _, err := tx.run(ctx, "INSERT INTO "+rowsTable+" "+numbered); err != nil {
		return nil, s, fmt.Errorf("copy rows: %w", err)
	}

	m.Plan.SelectList, m.Plan.Source, m.Plan.Predicate = selectList(s.columns), rowsTable+" AS s", "true"
	m.Plan.Ordering, m.Plan.KeyOrdered = "s.pgexport_order", false
	m.batchRows = "SELECT " + m.Plan.Mark.each(func(i int, _, _ string) string { return markAlias(i) }) + " FROM " + rowsTable
	return tx, s, nil
}

// markAlias names a mark column beside the exported ones, of which it may be one.
func markAlias(i int) string { return fmt.Sprint("pgexport_mark_", i) }

func selectList(columns []format.Column) string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = pgx.Identifier{"s", column.Name}.Sanitize()
	}
	return strings.Join(names, ", ")
}
