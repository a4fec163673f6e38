package read

import (
	"fmt"
	"slices"
	"strings"

	"pgexport/jobs/source"
)

// Query is a SELECT in parts. They are trusted, except SQL.
type Query struct {
	SQL string `json:"query"` // a job's own statement, which stands for all the rest

	SelectList string      `json:"select_list"`
	Source     string      `json:"source"`
	Relation   string      `json:"relation"` // what to lock; empty for a function
	Predicate  string      `json:"predicate"`
	Ordering   string      `json:"ordering"`
	Key        []KeyColumn `json:"key"`
	KeyOrdered bool        `json:"key_ordered"` // Ordering is exactly the key, ascending
	Keyset     bool        `json:"keyset"`
}

// KeyColumn is one column of a report's key.
type KeyColumn struct {
	Name string `json:"name"`
	Expr string `json:"expr"`
	Type string `json:"type"` // a literal cast to it is neither cut nor rounded; empty for an enum
}

// Select returns the SELECT of the query's rows that also meet the conditions.
func (q Query) Select(conditions ...string) string {
	if q.SQL != "" {
		return q.SQL + "\n" // it may end in a comment
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s", q.SelectList, q.Source, and(q.Predicate, and(conditions...)))
	if q.Ordering != "" {
		query += " ORDER BY " + q.Ordering
	}
	return query
}

// Scope returns the scope of the transactions that read the query.
func (q Query) Scope(access source.Access, timeZone string) source.Scope {
	if q.SQL == "" && len(q.Key) == 0 {
		// With no key to sort by, parallel workers would shuffle the rows anew each time.
		access.Settings = append(slices.Clip(access.Settings), source.Setting{Name: "max_parallel_workers_per_gather", Value: "0"})
	}
	return source.Scope{Access: access, TimeZone: timeZone, Relation: q.Relation, Untrusted: q.SQL != ""}
}

// and joins conditions, none of which may have an OR outside parentheses.
func and(conditions ...string) string {
	if len(conditions) == 0 {
		return "true"
	}
	return strings.Join(conditions, " AND ")
}
