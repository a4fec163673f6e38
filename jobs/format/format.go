// Package format turns a SELECT into a file. Each format gives the COPY statement
// that suits it, and an encoder for the rows that this COPY sends.
//
// The statements expect these settings: DateStyle ISO, IntervalStyle postgres,
// extra_float_digits 1, bytea_output hex, client_encoding UTF8,
// standard_conforming_strings on, and TimeZone as in Options. They work under any search_path.
//
// It is not a public interface.
package format

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"pgexport/jobs/format/csv"
	"pgexport/jobs/format/jsonl"
	"pgexport/jobs/format/parquet"
	"pgexport/jobs/format/table"
	"pgexport/jobs/format/xlsx"
)

// These are all that a caller needs of package table.
type (
	Column   = table.Column
	Options  = table.Options
	Format   = table.Format
	Encoder  = table.Encoder
	Warnings = table.Warnings
)

// LimitError means that the rows do not fit the format. Trying again will not help.
type LimitError struct{ Reason string }

func (e *LimitError) Error() string { return e.Reason }

// New returns the named format: csv, jsonl, xlsx or parquet. It may read the catalog on conn.
func New(ctx context.Context, conn *pgx.Conn, name string, columns []Column, o Options) (Format, error) {
	if len(columns) == 0 {
		return nil, &LimitError{"the query has no columns"}
	}
	typed, err := table.Resolve(ctx, conn, columns)
	if err != nil {
		return nil, fmt.Errorf("read column types: %w", err)
	}
	switch name {
	case "csv":
		return csv.New(typed, o)
	case "jsonl":
		return jsonl.New(typed), nil
	case "xlsx":
		return xlsx.New(typed, o), nil
	case "parquet":
		return parquet.New(typed), nil
	}
	return nil, fmt.Errorf("unknown format %q", name)
}
