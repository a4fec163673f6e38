package sql_test

import (
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"

	"pgexport/sql/pgtest"
)

const optionsReports = `
	CREATE TABLE t (id int);
	INSERT INTO pgexport.export_reports (name, source, options) VALUES
		('plain', 't', NULL),
		('german', 't', '{"time_zone": "europe/berlin", "decimal": ",", "sheet_name": "Liste"}'),
		('feed', 't', '{"profile": "data"}')`

func TestOptionsOverrideTheReportsKeyByKey(t *testing.T) {
	t.Parallel()
	r := newRequester(t, optionsReports)
	const defaults = `{"time_zone": "UTC", "profile": "spreadsheet", "delimiter": ",", "decimal": ".", "header": true, "sheet_name": "Export"}`
	for _, c := range []struct{ report, format, options, changed string }{
		{"plain", "csv", `{}`, `{}`},
		{"plain", "csv", `{"delimiter": "\t", "header": 0}`, `{"delimiter": "\t", "header": false}`},
		{"plain", "csv", `{"delimiter": "Tab", "profile": " DATA "}`, `{"delimiter": "\t", "profile": "data"}`},
		{"plain", "csv", `{"delimiter": "\\t"}`, `{"delimiter": "\t"}`},
		{"plain", "xlsx", `{"sheet_name": "[a/b]", "header": false}`, `{"sheet_name": "[a/b]"}`},
		{"german", "csv", `{"time_zone": null}`, `{"time_zone": "Europe/Berlin", "decimal": ",", "delimiter": ";"}`},
		{"german", "csv", `{"time_zone": "utc", "delimiter": "|"}`, `{"decimal": ",", "delimiter": "|"}`},
		{"german", "csv", `{"decimal": "."}`, `{"time_zone": "Europe/Berlin"}`},
		{"german", "csv", `{"profile": "data"}`, `{"time_zone": "Europe/Berlin", "profile": "data"}`},
		{"german", "xlsx", `{}`, `{"time_zone": "Europe/Berlin", "sheet_name": "Liste"}`},
		{"plain", "jsonl", `{"locale": "de_de.UTF-8"}`, `{"locale": "de-DE"}`},
		{"plain", "jsonl", `{"locale": "zh-hant-tw"}`, `{"locale": "zh-Hant-TW"}`},
		{"plain", "jsonl", `{"locale": "es-419,es;q=0.9"}`, `{"locale": "es-419"}`},
		{"plain", "jsonl", `{"locale": "de-CH-1996-u-co-phonebk"}`, `{"locale": "de-CH"}`},
		{"plain", "parquet", `{"portable_types": "yes"}`, `{"portable_types": true}`},
		{"german", "parquet", `{}`, `{"time_zone": "Europe/Berlin"}`},
	} {
		r.wantPlan(t, fmt.Sprintf(`{"report": %q, "format": %q, "options": %s}`, c.report, c.format, c.options), "options",
			pgtest.Value[string](t, r.DB, "SELECT ($1::jsonb || $2::jsonb)::text", defaults, c.changed))
	}

	r.wantRefused(t, "options", `{"report": "feed", "options": %s}`, [][2]string{
		{`{"timezone": "UTC"}`, `unknown option "timezone"; use one of: time_zone`},
		{`{"locale": "German"}`, "a language tag"},
		{`{"profile": "excel"}`, `"spreadsheet" or "data"`},
		{`{"delimiter": "'"}`, `"tab"`},
		{`{"delimiter": " "}`, `"tab"`},
		{`{"decimal": ";"}`, `"." or ","`},
		{`{"decimal": ","}`, `give the profile "spreadsheet"`},
		{`{"header": "perhaps"}`, "true or false"},
		{`{"header": true, "HEADER": false}`, "given twice"},
		{`{"sheet_name": ["a"]}`, "a string"},
		{`{"time_zone": {}}`, "a string"},
		{`"data"`, "a JSON object"},
	})
}

func TestZonesThatPostgresWouldMisreadAreRefused(t *testing.T) {
	t.Parallel()
	r := newRequester(t, optionsReports)
	cases := [][2]string{
		{"+07:00", "Etc/GMT-7"},
		{"UTC+7", "Etc/GMT-7"},
		{"gmt -0500", "Etc/GMT+5"},
	}
	for _, zone := range []string{
		"+05:30", "7", "EST", "CET", "CEST", "PST", "IST", "EST5EDT", "Europe/Berlin+3", "Etc/GMT+13", "Etc/UTC+7", "Berlin",
		"Europe", "Europe/Atlantis", "../UTC", "localtime", "posix/Europe/Berlin", "build/etc/localtime", "Factory", "default", "UTC'; --",
	} {
		cases = append(cases, [2]string{zone, "such as Europe/Berlin"})
	}
	r.wantRefused(t, "options", `{"report": "plain", "options": {"time_zone": %q}}`, cases)

	r.mustInsert(t, `{"report": "plain", "options": {"time_zone": "Asia/Tokyo"}}`)
	var zone string
	if err := r.conn.QueryRow(t.Context(), "SHOW TimeZone").Scan(&zone); err != nil || zone != "Pacific/Kiritimati" {
		t.Errorf("the session's zone is now %q, %v", zone, err)
	}
}

func TestEveryRegionalZoneIsReadInAnyCase(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	zones := pgtest.Value[[][]string](t, db, `
		SELECT array_agg(ARRAY[name, pgexport.normal_zone('options', upper(name))])
		FROM pg_timezone_names WHERE name ~ '^[A-Z].*/' AND name <> 'Etc/UTC'`)
	if len(zones) < 400 {
		t.Fatalf("only %d zones", len(zones))
	}
	for _, zone := range zones {
		if _, err := time.LoadLocation(zone[1]); err != nil || zone[0] != zone[1] {
			t.Errorf("%s became %s: %v", zone[0], zone[1], err)
		}
	}
}

func TestAZonesOldNameWorksOnAServerThatLacksIt(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	for old, name := range pgtest.Value[map[string]string](t, db, "SELECT pgexport.renamed_zones()") {
		if !pgtest.Value[bool](t, db, `
			SELECT every(at AT TIME ZONE pgexport.normal_zone('options', $1) = at AT TIME ZONE $2) AND pgexport.normal_zone('options', $2) = $2
			FROM generate_series('2025-01-01'::timestamptz, '2026-01-01', '1 week') AS at`, old, name) {
			t.Errorf("%s is not %s", old, name)
		}
	}

	// No server has this one.
	db.Exec(t, `CREATE OR REPLACE FUNCTION pgexport.renamed_zones() RETURNS jsonb RETURN '{"asia/bombay": "Asia/Kolkata"}'::jsonb`)
	if got := pgtest.Value[string](t, db, "SELECT pgexport.normal_zone('options', 'Asia/Bombay')"); got != "Asia/Kolkata" {
		t.Errorf("it became %s", got)
	}
}
