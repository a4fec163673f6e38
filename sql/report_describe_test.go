package sql_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgexport/sql/pgtest"
)

type description struct {
	Columns, Params []struct {
		Name, Label, Type                       string
		Values, Operators                       []string
		Exportable, Default, Sortable, Required bool
	}
}

const describedReports = `
	CREATE TYPE mood AS ENUM ('sad', 'happy');
	CREATE DOMAIN feeling AS mood;
	CREATE TABLE things (id int, tenant int, name varchar(9), price money, ratio real, ok boolean, day date, wall timestamp,
		at timestamptz, clock time, zoned timetz, span interval, mood feeling, uid uuid, doc json, custom jsonb,
		moods mood[], net inet, words tsvector, days daterange, spot point, risk int, gone int);
	CREATE FUNCTION some_things(since timestamptz, mood mood DEFAULT 'sad', days daterange DEFAULT NULL)
	RETURNS TABLE (id int) LANGUAGE sql AS 'SELECT 1';
	INSERT INTO pgexport.export_reports (name, source, key_columns, filter_columns, default_columns, labels, consistency, allowed_app_roles) VALUES
		('things', 'things', '{id}', '{risk}', '{name,id,custom->tier}', '{"id": "No.", "doc->a": "A"}', NULL, NULL),
		('keyset', 'things', '{id}', NULL, NULL, NULL, 'keyset', '{admin}'),
		('some', 'some_things', NULL, NULL, NULL, NULL, NULL, NULL);
	UPDATE pgexport.export_reports SET allowed_columns = array_remove(allowed_columns, 'tenant');
	UPDATE pgexport.export_reports SET allowed_columns = '{id,name}' WHERE name = 'keyset';
	ALTER TABLE things DROP gone;
	UPDATE pgexport.export_settings SET max_queued_per_tenant = NULL`

func TestDescribeReport(t *testing.T) {
	t.Parallel()
	r := newRequester(t, describedReports)

	t.Run("has this shape", func(t *testing.T) {
		got := pgtest.Value[string](t, r.DB, "SELECT pgexport.describe_report('some')::text")
		if !pgtest.Value[bool](t, r.DB, "SELECT $1::jsonb = $2::jsonb", got, `{"name": "some",
			"columns": [{"name": "id", "label": "id", "type": "number", "exportable": true, "default": true, "sortable": true,
				"operators": ["eq", "ne", "gt", "gte", "lt", "lte", "in", "not_in", "is_null"]}],
			"params": [{"name": "since", "type": "timestamp", "required": true},
				{"name": "mood", "type": "enum", "values": ["sad", "happy"], "required": false}]}`) {
			t.Error(got)
		}

		var columns []string
		for _, c := range pgtest.Value[description](t, r.DB, "SELECT pgexport.describe_report('things')").Columns {
			columns = append(columns, c.Label+":"+c.Type+strings.Join(c.Values, "|"))
		}
		const want = "No.:number name:text price:number ratio:number ok:boolean day:date wall:timestamp at:timestamp clock:time " +
			"zoned:time span:interval mood:enumsad|happy uid:uuid doc:json custom:json moods:arraysad|happy net:other words:other " +
			"days:other spot:other risk:number custom->tier:json A:json"
		if got := strings.Join(columns, " "); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})

	t.Run("refuses as a job would", func(t *testing.T) {
		for _, c := range []struct{ arguments, code, field string }{
			{"'keyset'", "42501", "app_role"}, {"'keyset', 'guest'", "42501", "app_role"}, {"'nothing'", "22023", "report"}, {"NULL", "22023", "report"},
		} {
			_, err := r.Pool.Exec(t.Context(), "SELECT pgexport.describe_report("+c.arguments+")")
			wantFieldError(t, c.arguments, err, c.code, c.field, "")
		}
	})

	for _, report := range []string{"things", "keyset"} {
		t.Run("lists what a request for "+report+" accepts", func(t *testing.T) { compareWithRequests(t, r, report) })
	}
}

func compareWithRequests(t *testing.T, r requester, report string) {
	samples := map[string]any{
		"number": 1, "text": "a", "boolean": true, "date": "2024-03-01", "timestamp": "2024-03-01", "time": "09:30", "zoned": "09:30Z",
		"interval": "1 hour", "enum": "sad", "uuid": strings.Repeat("0", 32), "json": "a", "array": []string{"sad"}, "other": "10.0.0.1",
	}
	// A request that is accepted must also run.
	accepts := func(field string, value any) bool {
		job, _ := json.Marshal(map[string]any{"report": report, "app_role": "admin", field: value})
		id, err := r.insert(t, string(job))
		if err != nil {
			wantFieldError(t, string(job), err, "22023", field, "")
		} else if _, err := r.selectOf(t, id); err != nil {
			t.Errorf("%s: %v", job, err)
		}
		return err == nil
	}
	_, err := r.insert(t, `{"report": "things", "filters": {"id": {"?": 1}}}`)
	_, list, _ := strings.Cut(strings.TrimSuffix(err.Error(), " (SQLSTATE 22023)"), "use one of: ")
	allOperators := strings.Split(list, ", ")

	var defaults []string
	for _, c := range pgtest.Value[description](t, r.DB, "SELECT pgexport.describe_report($1, 'admin')", report).Columns {
		var accepted []string
		for _, operator := range allOperators {
			sample, own := samples[c.Name]
			if !own {
				sample = samples[c.Type]
			}
			value, special := map[string]any{"in": []any{sample}, "not_in": []any{sample}, "is_null": true, "within": "today"}[operator]
			if !special {
				value = sample
			}
			if accepts("filters", map[string]any{c.Name: map[string]any{operator: value}}) {
				accepted = append(accepted, operator)
			}
		}
		got := fmt.Sprint(c.Exportable, c.Sortable, slices.Sorted(slices.Values(c.Operators)))
		want := fmt.Sprint(accepts("columns", []string{c.Name}), accepts("order_by", []string{c.Name + " desc"}), slices.Sorted(slices.Values(accepted)))
		if got != want {
			t.Errorf("%s is described as %s, and requests find %s", c.Name, got, want)
		}
		if c.Default {
			defaults = append(defaults, c.Name)
		}
	}

	result, err := r.selectOf(t, r.mustInsert(t, `{"report": "`+report+`", "app_role": "admin"}`))
	if err != nil {
		t.Fatal(err)
	}
	var exported []string
	for _, field := range result.FieldDescriptions {
		exported = append(exported, field.Name)
	}
	if want := map[string]string{"things": "[name id custom->tier]", "keyset": "[id name]"}[report]; fmt.Sprint(exported) != want {
		t.Errorf("a job with no columns exports %v, want %s", exported, want)
	}
	if !slices.Equal(slices.Sorted(slices.Values(defaults)), slices.Sorted(slices.Values(exported))) {
		t.Errorf("the defaults are described as %v, and are %v", defaults, exported)
	}
}
