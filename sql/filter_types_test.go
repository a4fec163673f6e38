package sql_test

import (
	"strings"
	"testing"
)

const thingsFiltered = `{"report": "things", "filters": %s}`

const thingsReport = `;
	INSERT INTO pgexport.export_reports (name, source, key_columns) VALUES ('things', 'things', '{id}')`

func TestFilterValuesAreNeverRoundedOrCut(t *testing.T) {
	t.Parallel()
	r := newRequester(t, `
		CREATE DOMAIN code AS varchar(3) CHECK (VALUE <> 'bad');
		CREATE DOMAIN short_code AS code NOT NULL;
		CREATE DOMAIN price AS numeric(12,2);
		CREATE TABLE things (id int, small smallint, big bigint, amount numeric(12,2), price price, f4 real, f8 float8,
			cash money, o oid, v varchar(3), c char(3), code short_code, n name, one "char", bits bit(3), clock time(0));
		INSERT INTO things VALUES
			(1, 1, 9007199254740993, 1.01, 1.01, 0.1, 0.30000000000000004, 1.01, 4294967295, 'abc', 'ab', 'abc', repeat('n', 63), 'a', '101', '09:30'),
			(2, 2, 9007199254740992, 'NaN', 2, 16777216, 0.3, 2, 1, 'x', 'abc', 'x', 'x', 'x', '000', '21:30')`+thingsReport)

	r.wantRows(t, thingsFiltered, [][2]string{
		{`{"small": 1.5}`, ""},
		{`{"small": {"gt": 1.5}}`, "2"},
		{`{"small": {"lte": 1.5}}`, "1"},
		{`{"small": {"lt": 1e30}}`, "1 2"},
		{`{"small": [1.5, 2.0, 65537]}`, "2"},
		{`{"small": " +02 "}`, "2"},
		{`{"big": 9007199254740993}`, "1"},
		{`{"big": ["9007199254740992", 9223372036854775808]}`, "2"},
		{`{"amount": 1.005}`, ""},
		{`{"amount": "1.010"}`, "1"},
		{`{"amount": "NaN"}`, "2"},
		{`{"price": [1.005, 1.014]}`, ""},
		{`{"price": {"gt": 1.005}}`, "1 2"},
		{`{"f4": 0.1}`, "1"},
		{`{"f8": 0.30000000000000004}`, "1"},
		{`{"f8": [0.3]}`, "2"},
		{`{"cash": 1.005}`, ""},
		{`{"cash": 1.01}`, "1"},
		{`{"o": -1}`, ""},
		{`{"o": 4294967295}`, "1"},
		{`{"v": "abcd"}`, ""},
		{`{"v": ["abcd", "x"]}`, "2"},
		{`{"c": "ab"}`, "1"},
		{`{"c": "abcd"}`, ""},
		{`{"code": ["abcd", "bad"]}`, ""},
		{`{"code": "abc"}`, "1"},
		{`{"n": "` + strings.Repeat("n", 64) + `"}`, ""},
		{`{"n": ["x"]}`, "2"},
		{`{"one": "ab"}`, ""},
		{`{"bits": "1011"}`, ""},
		{`{"bits": "101"}`, "1"},
		{`{"clock": "09:30:00.4"}`, ""},
		{`{"clock": "9:30"}`, "1"},
	})
	r.wantRefused(t, "filters", thingsFiltered, [][2]string{
		{`{"small": "1abc"}`, `"small" cannot take "1abc"; give a number`},
		{`{"small": ""}`, "give a number"},
		{`{"small": true}`, "give a number"},
		{`{"small": "0x1"}`, "give a number"},
		{`{"small": "1_0"}`, "give a number"},
		{`{"small": "NaN"}`, "give a number"},
		{`{"amount": "1,5"}`, "such as 1234.50"},
		{`{"amount": "1e999999"}`, "give a number"},
		{`{"cash": "$1.01"}`, "give a number"},
		{`{"f4": 16777217}`, "without rounding"},
		{`{"f4": 1e39}`, "without rounding"},
		{`{"f8": 1e-400}`, "without rounding"},
		{`{"bits": "12"}`, "a valid bit"},
		{`{"clock": "now"}`, "a time of day"},
		{`{"clock": "25:00"}`, "a time of day"},
		{`{"clock": "09:30+02"}`, "a time of day"},
		{`{"clock": "09:30:00.0000001"}`, "a time of day"},
	})
}

func TestFiltersOnOtherTypes(t *testing.T) {
	t.Parallel()
	r := newRequester(t, `
		CREATE TYPE mood AS ENUM ('sad', 'OK', 'happy');
		CREATE DOMAIN feeling AS mood;
		CREATE DOMAIN tag AS varchar(3) CHECK (VALUE <> 'bad');
		CREATE TYPE pair AS (a int, b date);
		CREATE TABLE things (id int, mood mood, feeling feeling, ok boolean, uid uuid, doc json, docb jsonb, net cidr,
			span interval, raw bytea, nums int[], tags tag[], moods mood[], days daterange, pair pair, spot point);
		INSERT INTO things VALUES
			(1, 'sad', 'sad', true, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a":  [1]}', '"x"', '10.0.0.0/8',
			 '-1 day +2 hours', '\x00ff', '{1,2}', '{abc,x}', '{sad}', '[2024-01-01,)', (1, NULL), '(1,1)'),
			(2, 'happy', 'OK', false, NULL, '5', '[1]', '::1', '90 minutes', '', '{2}', '{}', '{OK,sad}', NULL, NULL, NULL)`+thingsReport)

	r.wantRows(t, thingsFiltered, [][2]string{
		{`{"mood": "sad"}`, "1"},
		{`{"mood": {"gt": "OK"}}`, "2"},
		{`{"mood": ["OK", "happy"]}`, "2"},
		{`{"mood": {"contains": "APP"}}`, "2"},
		{`{"feeling": "OK"}`, "2"},
		{`{"feeling": {"not_in": ["OK"], "starts_with": "S"}}`, "1"},
		{`{"ok": true}`, "1"},
		{`{"ok": "False"}`, "2"},
		{`{"ok": [0]}`, "2"},
		{`{"uid": " A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11 "}`, "1"},
		{`{"uid": {"starts_with": "A0EE"}}`, "1"},
		{`{"doc": {"eq": {"a": [1]}}}`, "1"},
		{`{"doc": 5}`, "2"},
		{`{"docb": ["x", [1]]}`, "1 2"},
		{`{"doc": {"contains": {"a": []}}}`, "1"},
		{`{"docb": {"contains": 1}}`, "2"},
		{`{"nums": {"contains_any": [1, 7]}}`, "1"},
		{`{"nums": {"contains_any": 2}}`, "1 2"},
		{`{"nums": {"contains_any": []}}`, ""},
		{`{"moods": {"contains_any": ["OK", "happy"]}}`, "2"},
		{`{"net": "10.0.0.0/8"}`, "1"},
		{`{"net": "10.0.0.1/8"}`, ""},
		{`{"span": ["PT1H30M"]}`, "2"},
		{`{"span": "-1 day +02:00"}`, "1"},
		{`{"span": {"gt": "1 hour"}}`, "2"},
		{`{"raw": "\\x00FF"}`, "1"},
		{`{"raw": {"lt": " "}}`, "1 2"},
		{`{"nums": {"contains": 2}}`, "1 2"},
		{`{"nums": {"contains": [2, 1]}}`, "1"},
		{`{"nums": {"eq": [2]}}`, "2"},
		{`{"nums": {"ne": [2, null]}}`, "1 2"},
		{`{"tags": {"contains": "abc"}}`, "1"},
		{`{"tags": {"contains": "bad"}}`, ""},
		{`{"tags": {"eq": []}}`, "2"},
		{`{"moods": {"contains": "OK"}}`, "2"},
		{`{"days": null, "spot": {"is_null": true}}`, "2"},
		{`{"pair": {"is_null": false}}`, "1"},
	})
	r.wantRefused(t, "filters", thingsFiltered, [][2]string{
		{`{"mood": "ok"}`, "give one of: sad, OK, happy"},
		{`{"ok": 2}`, "true or false"},
		{`{"uid": "a0eebc99"}`, "a UUID"},
		{`{"doc": {"gt": 1}}`, "takes eq, ne, in"},
		{`{"doc": {"starts_with": "a"}}`, "takes eq, ne, in"},
		{`{"net": "10.0.0.300"}`, "a valid inet"},
		{`{"span": 5}`, "a duration"},
		{`{"span": "0.1 years"}`, "a duration"},
		{`{"span": "P0.1Y"}`, "a duration"},
		{`{"span": "0.0000001 seconds"}`, "a duration"},
		{`{"nums": [1]}`, "contains with an element"},
		{`{"nums": 1}`, "contains with an element"},
		{`{"nums": {"contains": 1.5}}`, "a whole number in the range of integer"},
		{`{"tags": {"contains": "abcd"}}`, "fits character varying(3)"},
		{`{"moods": {"contains": "angry"}}`, "one of: sad"},
		{`{"days": "[yesterday,)"}`, "only is_null"},
		{`{"pair": "(1,today)"}`, "only is_null"},
		{`{"spot": {"ne": "(1,1)"}}`, "only is_null"},
	})
}

func TestFiltersFollowCitextAndCollations(t *testing.T) {
	t.Parallel()
	r := newRequester(t, `
		CREATE SCHEMA "Extensions";
		CREATE EXTENSION citext SCHEMA "Extensions";
		CREATE DOMAIN address AS "Extensions".citext;
		CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		CREATE TABLE things (id int, email "Extensions".citext, address address, name text COLLATE caseless, plain text COLLATE "C");
		CREATE INDEX ON things (email);
		INSERT INTO things VALUES (1, 'Ada@Example.com', 'Ada', 'Müller', 'Müller'), (2, 'bob@example.com', 'bob', 'Bob', 'Bob')`+thingsReport)

	r.wantRows(t, thingsFiltered, [][2]string{
		{`{"email": "ada@example.COM"}`, "1"},
		{`{"email": ["BOB@example.com"]}`, "2"},
		{`{"email": {"lt": "B"}}`, "1"},
		{`{"email": {"starts_with": "ADA"}}`, "1"},
		{`{"address": {"ne": "ADA"}}`, "2"},
		{`{"name": "MÜLLER"}`, "1"},
		{`{"name": {"contains": "ÜL"}}`, "1"},
		{`{"plain": {"contains": "ÜL"}}`, "1"},
	})
	if plan := r.explain(t, `{"report": "things", "filters": {"email": "a"}}`); !strings.Contains(plan, "Index Cond") {
		t.Errorf("the index on a citext column is not used:\n%s", plan)
	}
}

// The owner of pgexport needs no privilege on a source, and runs none of its code.
func TestRequestsAreCheckedWithNoPrivilegeOnTheSource(t *testing.T) {
	t.Parallel()
	r := newRequester(t, "")
	super := r.Super(t)
	super.Exec(t, `
		CREATE SCHEMA private;
		CREATE EXTENSION ltree SCHEMA private;
		CREATE TYPE private.mood AS ENUM ('sad');
		CREATE FUNCTION private.trap(int) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RAISE 'ran as %', current_user; END $$;
		CREATE DOMAIN private.watched AS int CHECK (private.trap(VALUE));
		CREATE TABLE private.things (id int, mood private.mood, path private.ltree, w private.watched, ws private.watched[]);
		CREATE FUNCTION private.some_things(w private.watched, mood private.mood)
			RETURNS SETOF private.things LANGUAGE sql AS 'SELECT * FROM private.things WHERE private.trap(1)'`)
	r.Exec(t, `INSERT INTO pgexport.export_reports (name, source, key_columns)
		VALUES ('things', 'private.things', '{id}'), ('some', 'private.some_things', '{mood}')`)

	const filters = `"filters": {"mood": "sad", "path": "a.b", "w": 1, "ws": {"contains": 1}}, "order_by": ["path", "ws"]}`
	r.wantPlan(t, `{"report": "things", `+filters, "relation", `"private.things"`)
	r.wantPlan(t, `{"report": "some", "params": {"w": 1, "mood": "sad"}, `+filters, "relation", `null`)
	r.wantRefused(t, "filters", thingsFiltered, [][2]string{
		{`{"path": "a..b"}`, "a valid private.ltree"},
		{`{"mood": "glad"}`, "one of: sad"},
	})
}

func TestMatchesSearchesByTheReportsConfiguration(t *testing.T) {
	t.Parallel()
	r := newRequester(t, `
		CREATE TEXT SEARCH CONFIGURATION mine (COPY = english);
		CREATE TABLE things (id int, words tsvector);
		CREATE INDEX ON things USING gin (words);
		INSERT INTO things VALUES (1, to_tsvector('english', 'fat cats ran')), (2, to_tsvector('english', 'a fat rat')), (3, NULL)`+thingsReport)
	r.wantRows(t, thingsFiltered, [][2]string{{`{"words": {"matches": "cats"}}`, ""}, {`{"words": {"matches": "CAT"}}`, "1"}})

	for _, config := range []string{"English", "pg_catalog.english", "mine"} {
		r.Exec(t, "UPDATE pgexport.export_reports SET text_search_config = $1", config)
		r.wantRows(t, thingsFiltered, [][2]string{
			{`{"words": {"matches": "fat -cats"}}`, "2"},
			{`{"words": {"matches": "\"fat cats\" or rats"}}`, "1 2"},
			{`{"words": {"matches": "rat') | !(\\"}}`, "2"},
			{`{"words": {"matches": " "}}`, "1 2"},
		})
	}
	const job = `{"report": "things", "filters": {"words": {"matches": "cat"}}}`
	if plan := r.explain(t, job); !strings.Contains(plan, "Index Cond") {
		t.Errorf("the index is not used:\n%s", plan)
	}
	r.wantRefused(t, "filters", `{"report": "things", "filters": {"words": {"matches": %q}}}`, [][2]string{
		{strings.Repeat("-", 100) + "a", "fewer minus signs"},
		{strings.Repeat("a", 1001), "at most 1000 characters"},
	})

	r.Exec(t, "DROP TEXT SEARCH CONFIGURATION mine")
	_, err := r.insert(t, job)
	wantFieldError(t, job, err, "55000", "report", "text_search_config is gone")
}
