package read

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"pgexport/jobs/source"
)

// ErrNullKey means that a report's key, which a keyset export goes by, is null in some row.
var ErrNullKey = errors.New("key_columns must never be null")

// key is a value of a report's key: each column as PostgreSQL prints it, which under the pinned
// settings it reads back exactly. Go never parses or orders one. As a bound, nil is no bound.
type key = []string

// keyspace writes the SQL that cuts a query's rows into ranges of its key.
type keyspace struct {
	query     Query
	operators [][5]string // for each column, by comparison
}

// comparison is a B-tree strategy number, less one.
type comparison int

const (
	less comparison = iota
	lessOrEqual
	equal
	_
	greater
)

// newKeyspace looks up the operators that ORDER BY uses. A bare < could be another: where citext
// is not on the search path, it compares as text.
func newKeyspace(ctx context.Context, tx *source.Tx, query Query) (*keyspace, error) {
	types := make([]string, len(query.Key))
	for i, column := range query.Key {
		types[i] = column.Type
	}
	var operators [][]string
	err := tx.QueryRow(ctx, `
		SELECT pg_catalog.array_agg(coalesce(own.operators,
			'{pg_catalog.<, pg_catalog.<=, pg_catalog.=, pg_catalog.>=, pg_catalog.>}') ORDER BY k.position)
		FROM pg_catalog.unnest($1::text[]) WITH ORDINALITY AS k (type, position), LATERAL (
			SELECT pg_catalog.array_agg(o.oprnamespace::pg_catalog.regnamespace || '.' || o.oprname ORDER BY m.amopstrategy)
			FROM pg_catalog.pg_opclass AS c
			JOIN pg_catalog.pg_amop AS m ON (m.amopfamily, m.amoplefttype, m.amoprighttype) = (c.opcfamily, c.opcintype, c.opcintype)
			JOIN pg_catalog.pg_operator AS o ON o.oid = m.amopopr
			WHERE c.opcdefault AND c.opcintype = nullif(k.type, '')::pg_catalog.regtype
			AND c.opcmethod = (SELECT oid FROM pg_catalog.pg_am WHERE amname = 'btree')
		) AS own (operators)`, types).Scan(&operators)
	if err != nil {
		return nil, fmt.Errorf("look up the key's operators: %w", err)
	}
	keys := &keyspace{query: query, operators: make([][5]string, len(operators))}
	for i := range operators {
		copy(keys.operators[i][:], operators[i])
	}
	return keys, nil
}

// compare goes by the order of the rows: less means earlier, also in a descending key.
func (s *keyspace) compare(column int, how comparison, k key) string {
	c := s.query.Key[column]
	if s.query.KeyDescending {
		how = greater - how
	}
	return fmt.Sprintf("%s OPERATOR(%s) %s", c.Expr, s.operators[column][how], c.value(k[column]))
}

// value is a constant of the column's type. The planner folds a CASE that only lends it the type.
func (c KeyColumn) value(text string) string {
	if c.Type == "" {
		return "CASE WHEN true THEN " + source.Literal(text) + " ELSE " + c.Expr + " END"
	}
	return source.Literal(text) + "::" + c.Type
}

// within matches the rows that agree with k in the columns before this one, and meet conditions.
func (s *keyspace) within(k key, column int, conditions ...string) string {
	var all []string
	for i := range column {
		all = append(all, s.compare(i, equal, k))
	}
	return and(append(all, conditions...)...)
}

// between returns conditions that, one after another, match the rows in (after, upTo] in key order.
//
// Each fixes some leading columns and bounds the next, which an index and the planner's estimates
// follow exactly. With a row comparison such as (a, b) > (1, 2), every range may scan all rows with
// the same a. Keys should not be null, but rows where they are come where ORDER BY puts them.
func (s *keyspace) between(after, upTo key) []string {
	last, nullsFirst := len(s.query.Key)-1, s.query.KeyDescending
	upper := func(column int) string {
		if column == last {
			return s.compare(column, lessOrEqual, upTo)
		}
		return s.compare(column, less, upTo)
	}
	var conditions []string
	leave := func(downTo int) {
		for i := last; i >= downTo; i-- {
			conditions = append(conditions, s.within(after, i, s.compare(i, greater, after)))
			if !nullsFirst {
				conditions = append(conditions, s.within(after, i, s.query.Key[i].Expr+" IS NULL"))
			}
		}
	}
	approach := func(from int) {
		for i := from; i <= last; i++ {
			if nullsFirst {
				conditions = append(conditions, s.within(upTo, i, s.query.Key[i].Expr+" IS NULL"))
			}
			conditions = append(conditions, s.within(upTo, i, upper(i)))
		}
	}

	switch {
	case after == nil && upTo == nil:
		return []string{and()}
	case after == nil:
		approach(0)
	case upTo == nil:
		leave(0)
	default:
		fork := 0
		for fork < last && after[fork] == upTo[fork] {
			fork++
		}
		leave(fork + 1)
		conditions = append(conditions, s.within(after, fork, s.compare(fork, greater, after), upper(fork)))
		approach(fork + 1)
	}
	return conditions
}

// next finds the key about n of the query's rows after another, or nil if there are fewer.
func (s *keyspace) next(ctx context.Context, tx *source.Tx, after key, n int) (key, error) {
	return s.find(ctx, tx, s.step(after, n, s.query.Predicate))
}

func (s *keyspace) selects(after, upTo key) []string {
	return s.query.selectEach(s.between(after, upTo))
}

// atMost matches the rows up to k, in one condition.
func (s *keyspace) atMost(k key) string {
	last := len(k) - 1
	condition := s.compare(last, lessOrEqual, k)
	for i := last - 1; i >= 0; i-- {
		condition = fmt.Sprintf("%s AND (%s OR %s)", s.compare(i, lessOrEqual, k), s.compare(i, less, k), condition)
	}
	return condition
}

// step selects the key that comes about n rows after another, among the rows that match where. It
// selects nothing if fewer are left. The index usually answers this alone.
//
// Leading columns that stay the same are repeated as after spells them, since between compares
// them as text, and equal values may print differently, as 1.0 and 1.00 do.
func (s *keyspace) step(after key, n int, where string) string {
	from := func(column int, condition string) string {
		list := make([]string, len(s.query.Key))
		conditions := []string{where, condition}
		for i, c := range s.query.Key {
			if i < column {
				list[i] = c.value(after[i])
				continue
			}
			list[i] = c.Expr
			if i > column || after == nil {
				conditions = append(conditions, c.Expr+" IS NOT NULL")
			}
		}
		return fmt.Sprintf("(SELECT %s FROM %s WHERE %s ORDER BY %s OFFSET %d LIMIT 1)",
			strings.Join(list, ", "), s.query.Source, and(conditions...), s.query.Ordering, n-1)
	}
	if after == nil {
		return from(0, and())
	}
	var tries []string
	for i := range slices.Backward(after) {
		tries = append(tries, from(i, s.within(after, i, s.compare(i, greater, after))))
	}
	return "SELECT * FROM (" + strings.Join(tries, " UNION ALL ") + ") AS tries LIMIT 1"
}

// highest selects the last key among the rows that match where.
func (s *keyspace) highest(where string) string {
	columns := make([]string, len(s.query.Key))
	for i, c := range s.query.Key {
		columns[i] = c.Expr
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %s DESC LIMIT 1",
		strings.Join(columns, ", "), s.query.Source, where, strings.Join(columns, " DESC, "))
}

// find returns the key that statements select, or nil.
func (s *keyspace) find(ctx context.Context, tx *source.Tx, statements string) (key, error) {
	rows, err := tx.Run(ctx, statements)
	if err != nil {
		return nil, fmt.Errorf("find a range of keys: %w", err)
	}
	if len(rows) == 0 {
		return nil, nil
	}
	found := make(key, len(rows[0]))
	for i, value := range rows[0] {
		if value == nil {
			return nil, fmt.Errorf("%w, but %q is", ErrNullKey, s.query.Key[i].Name)
		}
		found[i] = string(value)
	}
	return found, nil
}
