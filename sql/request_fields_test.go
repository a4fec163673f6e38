package sql_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestFieldsInsideJSON(t *testing.T) {
	t.Parallel()
	r := newRequester(t, `
		CREATE TABLE things (id int, custom jsonb, "custom->real" text, "a->b" json, notes jsonb, secret jsonb);
		INSERT INTO things (id, custom) VALUES
			(1, '{"tier": "gold", "seats": 10, "address": {"city": "Köln"}, "real": "field", "item desc": 2, "it''s \\ \"": 1}'),
			(2, '{"tier": "Silver", "seats": "10", "address": "none", "item desc": 1, "tags": ["a", "b"]}'),
			(3, '{"tier": null, "seats": 9.5, "tags": "a"}'), (4, '["tier"]'), (5, NULL);
		UPDATE things SET "custom->real" = 'column', "a->b" = '{"c": true}', notes = '{"n": 1}' WHERE id = 2;
		INSERT INTO pgexport.export_reports (name, source, key_columns, allowed_columns, filter_columns)
		VALUES ('things', 'things', '{id}', '{id,custom,custom->real,a->b}', '{notes}')`)

	r.wantRows(t, thingsFiltered, [][2]string{
		{`{"custom->seats": 10}`, "1"},
		{`{"custom->seats": "10"}`, "2"},
		{`{"custom->seats": {"gt": 9}}`, "1 3"},
		{`{"custom->seats": {"gte": "", "lt": 10}}`, "3"},
		{`{"custom->seats": {"ne": 10}}`, "2 3 4 5"},
		{`{"custom->tier": null}`, "3 4 5"},
		{`{"custom->tier": ["gold", null]}`, "1 3 4 5"},
		{`{"custom->tier": {"starts_with": "s"}}`, "2"},
		{`{"custom->address": {"contains": "n"}}`, "2"},
		{`{"custom->address": {"contains": {"city": "Köln"}}}`, "1"},
		{`{"custom->address->city": {"ends_with": "ÖLN"}}`, "1"},
		{`{"custom->tags": {"contains_any": ["a", "c"]}}`, "2"},
		{`{"custom->it's \\ \"": 1}`, "1"},
		{`{"custom->real": "column"}`, "2"},
		{`{"a->b->c": true, "notes->n": 1}`, "2"},
		{`{"$or": [` + strings.Repeat(`{"custom->seats": {"contains": "1"}}, {"custom->seats": 9.5}, `, 9) + `{"id": 5}]}`, "2 3 5"},
	})
	r.wantRows(t, `{"report": "things", %s}`, [][2]string{
		{`"order_by": ["custom->seats desc nulls last"]`, "1 3 2 4 5"},
		{`"order_by": ["custom->tier nulls first"], "filters": {"id": [1, 3, 4]}`, "3 4 1"},
		{`"order_by": ["custom->item desc asc"]`, "2 1 3 4 5"},
		{`"columns": ["custom->address->city"], "labels": {"custom->address->city": "City"}, "filters": {"id": 1}`, `"Köln"`},
	})
	r.wantPlan(t, `{"report": "things", "columns": ["id", "custom->real", "custom->tier"]}`, "json_fields", `["custom->tier"]`)

	for _, c := range [][2]string{
		{"secret->a", "custom->real, a->b"},
		{"id->a", "custom->real, a->b"},
		{"custom->", "with no quotes"},
		{"custom->>tier", "with no quotes"},
		{"custom->'tier'", "with no quotes"},
		{"custom->" + strings.Repeat("é", 28), "63 bytes"},
		{"custom" + strings.Repeat("->a", 9), "8 keys"},
	} {
		for field, value := range map[string]string{"filters": `{%q: 1}`, "labels": `{%q: "A"}`, "columns": `[%q]`, "order_by": `[%q]`} {
			r.wantRefused(t, field, `{"report": "things", "`+field+`": `+value+`}`, [][2]string{c})
		}
	}
	var many []string
	for i := range 201 {
		many = append(many, fmt.Sprint("custom->", i))
	}
	tooMany, _ := json.Marshal(many)
	r.wantRefused(t, "order_by", `{"report": "things", "order_by": %s}`, [][2]string{{string(tooMany), "at most 200"}})
	r.wantRefused(t, "columns", `{"report": "things", "columns": %s}`, [][2]string{
		{string(tooMany), "at most 200"},
		{`["notes->n"]`, "unknown column"},
	})
	r.wantRefused(t, "filters", thingsFiltered, [][2]string{
		{`{"custom->seats": {"gt": [1]}}`, "a number or a string"},
		{`{"custom->seats": {"starts_with": 1}}`, "a string"},
	})
}
