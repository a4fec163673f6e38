package export

import (
	"fmt"
	"slices"
	"strings"

	"pgexport/jobs/format"
)

// Plan is a request in parts, as pgexport.job_plan returns it. Its SQL is trusted, except Query.
type Plan struct {
	Query string `json:"query"` // if set, it stands for everything up to Keyset

	SelectList string      `json:"select_list"`
	Source     string      `json:"source"`
	Relation   string      `json:"relation"` // what to lock; empty for a function
	Predicate  string      `json:"predicate"`
	Ordering   string      `json:"ordering"`
	Key        []KeyColumn `json:"key"`
	KeyOrdered bool        `json:"key_ordered"` // Ordering is exactly the key, ascending
	Keyset     bool        `json:"keyset"`

	Labels           map[string]string `json:"labels"`
	UnescapedColumns []string          `json:"unescaped_columns"`
	JSONFields       []string          `json:"json_fields"`
	Format           string            `json:"format"`
	Compression      string            `json:"compression"`
	Options          format.Options    `json:"options"`

	RunAs    string    `json:"run_as"`
	Settings []Setting `json:"settings"`
	MaxRows  *int64    `json:"max_rows"` // the report's; Spec.MaxRows is what Run obeys

	Mark *Mark `json:"mark"` // nil unless the report marks its rows; never with Query or Keyset
}

// KeyColumn is one column of a report's key.
type KeyColumn struct {
	Name string `json:"name"`
	Expr string `json:"expr"`
	Type string `json:"type"` // a literal cast to it is neither cut nor rounded; empty for an enum
}

// Setting is a run-time parameter to set for the transactions that read the source.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// rows is the SELECT of the plan's rows that also meet the conditions.
func (p Plan) rows(conditions ...string) string {
	if p.Query != "" {
		return p.Query + "\n" // it may end in a comment
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s", p.SelectList, p.Source, and(p.Predicate, and(conditions...)))
	if p.Ordering != "" {
		query += " ORDER BY " + p.Ordering
	}
	return query
}

func (p Plan) column(name string, oid uint32, typmod int32) format.Column {
	header, labelled := p.Labels[name]
	if !labelled {
		header = name
	}
	return format.Column{
		Name: name, Header: header, OID: oid, Typmod: typmod,
		Unescaped: slices.Contains(p.UnescapedColumns, name), JSONField: slices.Contains(p.JSONFields, name),
	}
}

// and joins conditions, none of which may have an OR outside parentheses.
func and(conditions ...string) string {
	if len(conditions) == 0 {
		return "true"
	}
	return strings.Join(conditions, " AND ")
}

var literalEscapes = strings.NewReplacer(`\`, `\\`, `'`, `''`)

// literal quotes text for COPY and SET, which take no parameters. An escape string reads the same
// whatever standard_conforming_strings is.
func literal(text string) string {
	return "E'" + literalEscapes.Replace(text) + "'"
}
