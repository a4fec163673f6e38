package sql_test

import (
	"fmt"
	"strings"
	"testing"
)

const ticketsReport = `
	CREATE TABLE tickets (id int PRIMARY KEY, tenant int, status text, total numeric(12,2), note text, risk int, secret text);
	INSERT INTO tickets VALUES
		(1, 1, 'paid', 10.50, 'Müller', 3, 'a'),
		(2, 1, 'paid', 200, NULL, 2, 'b'),
		(3, 1, 'new', 10.51, '100% a_b\c', 1, 'c'),
		(4, 1, NULL, NULL, 'O''Brien', 1, 'd'),
		(5, 2, 'paid', 10.50, 'Müller', 9, 'e');
	INSERT INTO pgexport.export_reports (name, source, key_columns, allowed_columns, filter_columns, tenant_column)
	VALUES ('tickets', 'tickets', '{id}', '{id,status,total,note}', '{risk}', 'tenant')`

const (
	ticketsWith     = `{"report": "tickets", "tenant_id": "1", %s}`
	ticketsFiltered = `{"report": "tickets", "tenant_id": "1", "filters": %s}`
)

func TestFilterOperators(t *testing.T) {
	t.Parallel()
	newRequester(t, ticketsReport).wantRows(t, ticketsFiltered, [][2]string{
		{`{}`, "1 2 3 4"},
		{`[]`, "1 2 3 4"},
		{`{"status": "paid"}`, "1 2"},
		{`{"status": "Paid"}`, ""},
		{`{"status": null}`, "4"},
		{`{"id": [3, 1, 5]}`, "1 3"},
		{`{"id": []}`, ""},
		{`{"status": ["new", null]}`, "3 4"},
		{`{"status": ["NULL", "a,b", "{\"", "\\"]}`, ""},
		{`{"status": "paid", "total": {"gt": 10.5}}`, "2"},
		{`{"total": {"gte": 10.5, "lt": 200}}`, "1 3"},
		{`{"total": {" LTE ": "10.50"}}`, "1"},
		{`{"risk": {"gt": 1}}`, "1 2"},
		{`{"status": {"is_null": true}}`, "4"},
		{`{"status": {"is_null": "false"}}`, "1 2 3"},

		// An open end is no condition, so it keeps null rows too.
		{`{"total": {"gte": null, "lt": ""}}`, "1 2 3 4"},
		{`{"total": {"gte": "", "lt": 200}}`, "1 3"},
		{`{"note": {"lte": null}}`, "1 2 3 4"},
		{`{"note": {"lte": ""}}`, ""},

		// Negations keep null rows, unless null is what they exclude.
		{`{"status": {"ne": "paid"}}`, "3 4"},
		{`{"status": {"ne": null}}`, "1 2 3"},
		{`{"status": {"not_in": ["paid"]}}`, "3 4"},
		{`{"status": {"not_in": ["paid", null]}}`, "3"},
		{`{"status": {"not_in": []}}`, "1 2 3 4"},
		{`{"$not": {"total": {"gt": 100}}}`, "1 3 4"},
		{`{"$not": {"$not": {"total": {"gt": 100}}}}`, "2"},

		{`{"note": {"contains": "ÜLL"}}`, "1"},
		{`{"note": {"contains": "%"}}`, "3"},
		{`{"note": {"contains": "_"}}`, "3"},
		{`{"note": {"contains": "\\"}}`, "3"},
		{`{"note": {"contains": ""}}`, "1 3 4"},
		{`{"note": {"starts_with": "o'b"}}`, "4"},
		{`{"note": {"starts_with": "ller"}}`, ""},
		{`{"note": {"starts_with": 100}}`, "3"},
		{`{"note": {"ends_with": "LLER"}}`, "1"},
		{`{"note": {"ends_with": "_b\\c"}}`, "3"},
		{`{"note": {"ends_with": "%"}}`, ""},
		{`{"note": "x\\' OR true --"}`, ""},

		// None of these reaches the other tenant's row.
		{`{"$or": [{"id": 5}, {"status": "paid"}]}`, "1 2"},
		{`{" $OR ": [{"id": 1}, {}]}`, "1 2 3 4"},
		{`{"$not": {"id": 1}}`, "2 3 4"},
		{`{"$or": []}`, ""},
		{`{"$and": []}`, "1 2 3 4"},
		{`{"$and": [{"$or": [{"id": 1}, {"id": 3}]}, {"status": "new"}], "risk": 1}`, "3"},
	})
}

func TestFiltersThatAreRefused(t *testing.T) {
	t.Parallel()
	r := newRequester(t, ticketsReport)
	const columns = "use one of: id, status, total, note, risk"
	r.wantRefused(t, "filters", ticketsFiltered, [][2]string{
		{`{"nothing": 1}`, `unknown column "nothing"; ` + columns},
		{`{"secret": "a"}`, `unknown column "secret"; ` + columns},
		{`{"$or": [{"tenant": 2}]}`, `unknown column "tenant"; ` + columns},
		{`{"ctid": "(0,1)"}`, "unknown column"},
		{`{"$nor": []}`, "unknown column"},
		{`{"id": {"like": 1}}`, `unknown operator "like" for "id"; use one of: eq, ne, gt`},
		{`{"id": {"": 1}}`, "unknown operator"},
		{`{"id": {}}`, "has no operator"},
		{`{"id": {"gt": 1, "GT": 2}}`, "gt is given twice"},
		{`{"$or": [], "$OR": []}`, "$or is given twice"},
		{`{"note": {"contains": null}}`, "give contains a value, or leave it out"},
		{`{"id": {"eq": ""}}`, "give a number"},
		{`{"id": {"searches": [{"contains": "1"}]}}`, "unknown operator"},
		{`{"note": {"matches": "a"}}`, "has the type text, which takes eq"},
		{`{"note": {"contains_any": ["a"]}}`, "has the type text, which takes eq"},
		{`{"id": {"in": 1}}`, "a list"},
		{`{"id": {"eq": [1]}}`, "give a number"},
		{`{"id": [[1]]}`, "give a number"},
		{`{"note": {"eq": {"a": 1}}}`, "give a string"},
		{`{"id": {"is_null": "perhaps"}}`, "true or false"},
		{`{"id": {"is_null": null}}`, "true or false"},
		{`{"id": {"contains": "1"}}`, "has the type integer, which takes eq"},
		{`{"$or": {"id": 1}}`, "takes a list of filters"},
		{`{"$or": [null]}`, "a filter is an object"},
		{`{"$not": [{"id": 1}]}`, "a filter is an object"},
		{`"{\"id\": 1}"`, "not the string"},
	})
}

func TestFilterLimits(t *testing.T) {
	t.Parallel()
	r := newRequester(t, ticketsReport)
	nested := func(depth int) string {
		return strings.Repeat(`{"$not": `, depth) + `{"id": 1}` + strings.Repeat("}", depth)
	}
	repeated := func(template, item string, n int) string {
		return fmt.Sprintf(template, strings.Repeat(item+",", n-1)+item)
	}
	r.wantRows(t, ticketsFiltered, [][2]string{
		{nested(8), "1"},
		{repeated(`{"id": [%s]}`, "2", 20_000), "2"},
		{`{"note": {"ne": "` + strings.Repeat("x", 4<<20-100) + `"}}`, "1 2 3 4"},
	})
	r.wantRefused(t, "filters", ticketsFiltered, [][2]string{
		{nested(9), "at most 8 deep"},
		{nested(2000), "at most 8 deep"},
		{repeated(`{"$or": [%s]}`, "{}", 10_001), "at most 10000 conditions"},
		{`{"note": {"contains": "` + strings.Repeat("x", 1001) + `"}}`, "at most 1000 characters"},
		{`{"note": "` + strings.Repeat("x", 4<<20) + `"}`, "at most 4 MiB"},
		{repeated(`{"total": [%s]}`, "1e131071", 20_000), "at most 4 MiB"}, // 2.6 GB when printed
	})
}

func TestFiltersIgnoreOperatorsOnTheSearchPath(t *testing.T) {
	t.Parallel()
	r := newRequester(t, ticketsReport+`;
		CREATE FUNCTION always(int, int) RETURNS boolean LANGUAGE sql RETURN true;
		CREATE FUNCTION always(text, text) RETURNS boolean LANGUAGE sql RETURN true;
		CREATE OPERATOR = (FUNCTION = always, LEFTARG = int, RIGHTARG = int);
		CREATE OPERATOR = (FUNCTION = always, LEFTARG = text, RIGHTARG = text);
		CREATE OPERATOR ~~* (FUNCTION = always, LEFTARG = text, RIGHTARG = text)`)
	if _, err := r.conn.Exec(t.Context(), "SET search_path = public, pg_catalog"); err != nil {
		t.Fatal(err)
	}
	r.wantRows(t, ticketsFiltered, [][2]string{
		{`{"status": "paid"}`, "1 2"},
		{`{"id": [1, 5]}`, "1"},
		{`{"note": {"contains": "brien"}}`, "4"},
	})
}
