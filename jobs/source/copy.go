package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// ErrParameters means that a job's query and its values do not fit.
var ErrParameters = errors.New("the query's parameters have no values")

// Column is one column of a query.
type Column struct {
	Name   string
	OID    uint32
	Typmod int32
}

// Describe returns a query's columns. It also proves the query to be one whole statement, which
// makes it safe inside a COPY: that goes by the simple protocol, which would run several.
func (tx *Tx) Describe(ctx context.Context, query string) ([]Column, error) {
	columns, params, err := tx.DescribeParams(ctx, query)
	if len(params) > 0 { // running it would be a protocol violation, which looks like a broken connection
		return nil, ErrParameters
	}
	return columns, err
}

// ParamType is the type of a statement's parameter.
type ParamType struct {
	OID       uint32
	Name      string // with no length or scale
	Delimiter string // of its elements, if it is an array
}

// DescribeParams is Describe for a query that may have parameters.
func (c *Conn) DescribeParams(ctx context.Context, query string) (columns []Column, params []ParamType, _ error) {
	statement, err := c.PgConn().Prepare(ctx, "", query, nil)
	if err != nil {
		return nil, nil, fmt.Errorf("prepare the query: %w", err)
	} else if len(statement.Fields) == 0 {
		return nil, nil, ErrNoColumns
	}
	for _, field := range statement.Fields {
		columns = append(columns, Column{field.Name, field.DataTypeOID, field.TypeModifier})
	}
	if len(statement.ParamOIDs) > 0 {
		rows, _ := c.Query(ctx, `
			SELECT t.oid, pg_catalog.format_type(t.oid, -1), CASE t.typcategory WHEN 'A' THEN t.typdelim::text ELSE '' END
			FROM pg_catalog.unnest($1::pg_catalog.oid[]) WITH ORDINALITY AS p (oid, n) JOIN pg_catalog.pg_type AS t USING (oid) ORDER BY n`, statement.ParamOIDs)
		params, err = pgx.CollectRows(rows, pgx.RowToStructByPos[ParamType])
	}
	return columns, params, err
}

// ConfirmColumns fails if a query no longer has the columns that it had in an earlier transaction.
// Nothing was locked in between, and a format would misread a column of another type.
func (tx *Tx) ConfirmColumns(ctx context.Context, query string, earlier []Column) error {
	columns, err := tx.Describe(ctx, query)
	if err == nil && !slices.Equal(columns, earlier) {
		return fmt.Errorf("%w: its columns changed", ErrRewritten)
	}
	return err
}

// TypeNames returns the columns' types as SQL writes them.
func (tx *Tx) TypeNames(ctx context.Context, columns []Column) (names []string, err error) {
	oids, typmods := make([]uint32, len(columns)), make([]int32, len(columns))
	for i, column := range columns {
		oids[i], typmods[i] = column.OID, column.Typmod
	}
	err = tx.QueryRow(ctx, `SELECT pg_catalog.array_agg(pg_catalog.format_type(oid, typmod) ORDER BY n)
		FROM ROWS FROM (pg_catalog.unnest($1::pg_catalog.oid[]), pg_catalog.unnest($2::pg_catalog.int4[])) WITH ORDINALITY AS c (oid, typmod, n)`,
		oids, typmods).Scan(&names)
	if err != nil {
		return nil, fmt.Errorf("name the columns' types: %w", err)
	}
	return names, nil
}

// Copy runs COPY statements at the attempt's pace, and gives each row in turn to write, which must
// not keep it. An error may follow any number of good rows.
func (tx *Tx) Copy(ctx context.Context, statements string, binary bool, write RowWriter) error {
	if binary {
		write = write.withoutFraming
	}
	stream, started := tx.Session.Pace.Start(ctx), false
	_, err := tx.PgConn().CopyTo(ctx, RowWriter(func(row []byte) error {
		if !started {
			started = true
			tx.Session.activity.time.gotRow()
		}
		if err := write(row); err != nil {
			return err
		}
		stream.Row(ctx, len(row))
		return nil
	}), statements)
	if err != nil {
		return fmt.Errorf("copy rows: %w", err)
	}
	stream.End(ctx)
	return nil
}

// RowWriter takes one row a call, which is how CopyTo writes.
type RowWriter func(row []byte) error

func (write RowWriter) Write(row []byte) (int, error) { return len(row), write(row) }

// withoutFraming drops the header that binary COPY sends with its first row, and the trailer.
// Neither can be taken for a row, which starts with a count of at most 1,664 fields.
func (write RowWriter) withoutFraming(message []byte) error {
	const header = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	row := bytes.TrimPrefix(message, []byte(header))
	if len(row) == 0 || string(row) == "\xff\xff" {
		return nil
	}
	return write(row)
}
