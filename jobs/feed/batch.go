package feed

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"pgexport/jobs/read"
	"pgexport/jobs/source"
)

const rowsTable = "pg_temp.pgexport_rows"

// repeatableNodes give the same rows each time in one snapshot, in whatever order they get theirs.
// A limit, DISTINCT ON or a window may break a tie another way, and a function may do anything.
var repeatableNodes = []string{
	"Seq Scan", "Index Scan", "Index Only Scan", "Bitmap Heap Scan", "Bitmap Index Scan", "BitmapAnd", "BitmapOr",
	"Nested Loop", "Hash Join", "Hash", "Merge Join", "Append", "Merge Append", "Gather", "Gather Merge",
	"Sort", "Incremental Sort", "Materialize", "Memoize", "Subquery Scan", "Values Scan", "Result",
}

func repeatable(e source.Estimate) bool {
	return slices.Contains(repeatableNodes, e.Node) &&
		!slices.ContainsFunc(e.Inputs, func(input source.Estimate) bool { return !repeatable(input) })
}

// Pin makes sure that the file's rows can be listed again, as the batch, and returns the rows to
// read and the transaction to read them in. Most sources can simply be read twice. Any other is
// read once, up to one row past maxRows, into a temporary table that stands for it.
func (m *Marker) Pin(ctx context.Context, tx *source.Tx, rows read.Rows, maxRows int64) (*source.Tx, *read.Rows, error) {
	rows.Parallel = 1 // each slice has its own now(), so the second reading could differ from theirs

	both := rows.Query
	both.SelectList += ", " + m.mark.each(func(i int, name, _ string) string { return "s." + name + " AS " + markAlias(i) })
	// A WITH query that calls a volatile function is never inlined, so it shows as a CTE Scan.
	plan, err := tx.Explain(ctx, "WITH pgexport_rows AS ("+both.Select()+") TABLE pgexport_rows")
	if err != nil || repeatable(plan) {
		return tx, &rows, err
	}

	limit := ""
	if maxRows > 0 {
		limit = fmt.Sprintf(" LIMIT %d::pg_catalog.numeric + 1", maxRows)
	}
	if tx, err = copyToTable(ctx, tx, rows, both.Select()+limit); err != nil {
		return nil, nil, err
	}
	rows.Query = read.Query{SelectList: selectList(rows.Columns), Source: rowsTable + " AS s", Predicate: "true", Ordering: "s.pgexport_order"}
	m.batchRows = "SELECT " + m.mark.each(func(i int, _, _ string) string { return markAlias(i) }) + " FROM " + rowsTable
	return tx, &rows, nil
}

// copyToTable replaces tx with a transaction that has the rows of query in rowsTable.
func copyToTable(ctx context.Context, tx *source.Tx, rows read.Rows, query string) (*source.Tx, error) {
	if err := tx.End(ctx); err != nil {
		return nil, err
	}
	numbered := "SELECT pg_catalog.row_number() OVER () AS pgexport_order, r.* FROM (" + query + ") AS r"
	tx, err := tx.Begin(ctx, tx.Scope, source.BeginOptions{
		Temporary: "CREATE TEMPORARY TABLE " + rowsTable + " ON COMMIT DROP AS " + numbered + " WITH NO DATA",
	})
	if err != nil {
		return nil, err
	}
	if err := tx.ConfirmColumns(ctx, rows.Query.Select(), rows.Columns); err != nil {
		return nil, err
	}
	if _, err := tx.Run(ctx, "INSERT INTO "+rowsTable+" "+numbered); err != nil {
		return nil, fmt.Errorf("copy rows: %w", err)
	}
	return tx, nil
}

// markAlias names a mark column beside the exported ones, of which it may be one.
func markAlias(i int) string { return fmt.Sprint("pgexport_mark_", i) }

func selectList(columns []source.Column) string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = pgx.Identifier{"s", column.Name}.Sanitize()
	}
	return strings.Join(names, ", ")
}
