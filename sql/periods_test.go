package sql_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"pgexport/sql/pgtest"
)

// hours has a row for each hour around both of Berlin's clock changes in 2024, and around the leap day.
const hours = `
	CREATE TABLE hours AS
	SELECT at, at AT TIME ZONE 'UTC' AS wall, (at AT TIME ZONE 'UTC')::date AS day, ''::text AS note, '{"within": "today"}'::jsonb AS doc
	FROM generate_series(timestamptz '2023-12-01Z', '2024-11-30Z', '1 hour') AS at;
	CREATE FUNCTION echo(since timestamptz DEFAULT NULL, wall timestamp DEFAULT NULL, day date DEFAULT NULL, doc jsonb DEFAULT NULL, n int DEFAULT NULL)
	RETURNS TABLE (said text) LANGUAGE sql AS $$ SELECT concat_ws('|', to_json(since AT TIME ZONE 'UTC'), to_json(wall), to_json(day), doc) $$;
	INSERT INTO pgexport.export_reports (name, source, source_time_zone) VALUES ('hours', 'hours', 'UTC'), ('echo', 'echo', NULL)`

// onDay returns the job as it would be stored on that day.
func (r requester) onDay(t *testing.T, today, job string) (stored string, err error) {
	err = r.conn.QueryRow(t.Context(),
		"SELECT jsonb_strip_nulls(to_jsonb(pgexport.check_request(pgexport.job_from_json($1), $2::text::date)))::text", job, today).Scan(&stored)
	return stored, err
}

func TestPeriods(t *testing.T) {
	r := newRequester(t, hours)

	t.Run("are whole days in the job's zone", func(t *testing.T) {
		for _, c := range []struct {
			today, zone, filter string
			hours               int
		}{
			{"2024-03-01", "UTC", `{"at": {"within": "last_month"}}`, 29 * 24},
			{"2024-03-31", "UTC", `{"day": {"within": "last_month"}}`, 29 * 24},
			{"2024-01-01", "UTC", `{"day": {"within": "last_year"}}`, 31 * 24},
			{"2024-04-01", "Europe/Berlin", `{"at": {"within": "yesterday"}}`, 23},
			{"2024-04-01", "Europe/Berlin", `{"wall": {"within": "last_week"}}`, 7*24 - 1},
			{"2024-10-27", "Europe/Berlin", `{"wall": {"within": "today"}}`, 25},
			{"2024-09-08", "America/Santiago", `{"at": {"within": "today"}}`, 23}, // a day with no midnight
			{"2024-05-31", "Europe/Berlin", `{"at": {"within": "last_quarter"}}`, 91*24 - 1},
			{"2024-03-10", "UTC", `{"at": {" Within": "This Month ", "lt": "2024-03-03"}}`, 2 * 24},
			{"2024-03-10", "UTC", `{"$or": [{"day": {"within": "last-3-days"}}], "$not": {"at": {"within": "yesterday"}}}`, 2 * 24},
			{"2024-03-10", "UTC", `{"day": {"within": ["2024-02-28", "2024-03-01"]}, "doc": {"eq": {"within": "today"}}}`, 3 * 24},
		} {
			job, err := r.onDay(t, c.today, fmt.Sprintf(`{"report": "hours", "options": {"time_zone": %q}, "filters": %s}`, c.zone, c.filter))
			if err != nil {
				t.Fatal(err)
			}
			result, err := r.selectOf(t, r.mustInsert(t, job))
			if err != nil {
				t.Fatal(err)
			}
			if len(result.Rows) != c.hours {
				t.Errorf("%s on %s in %s has %d hours, want %d", c.filter, c.today, c.zone, len(result.Rows), c.hours)
			}
		}
	})

	t.Run("give params their edges", func(t *testing.T) {
		job, err := r.onDay(t, "2024-04-15", `{"report": "echo", "options": {"time_zone": "Europe/Berlin"}, "params": {
			"since": {"start_of": "last_month"}, "wall": {" END_OF": "today"}, "day": {"end_of": "last_month"}, "doc": {"start_of": "today"}}}`)
		if err != nil {
			t.Fatal(err)
		}
		r.wantRows(t, "%s", [][2]string{{job, `"2024-02-29T23:00:00"|"2024-04-16T00:00:00"|"2024-04-01"|{"start_of": "today"}`}})
	})

	t.Run("are stored as the dates of the INSERT", func(t *testing.T) {
		// At any moment, one of these two has another date than UTC.
		for _, zone := range []string{"Pacific/Kiritimati", "Etc/GMT+12"} {
			r.Exec(t, "UPDATE pgexport.export_reports SET options = jsonb_build_object('time_zone', $1::text)", zone)
			filtered := r.mustInsert(t, `{"report": "hours", "filters": {"at": {"within": "today"}}}`)
			called := r.mustInsert(t, `{"report": "echo", "params": {"day": {"start_of": "today"}}}`)
			if !pgtest.Value[bool](t, r.DB, `
				SELECT bool_and(coalesce(filters #> '{at,within}', jsonb_build_array(params -> 'day', params -> 'day')) = jsonb_build_array(today, today))
				FROM pgexport.export_jobs, date(created_at AT TIME ZONE $3) AS today WHERE id IN ($1, $2)`, filtered, called, zone) {
				t.Errorf("the jobs do not hold today's date in %s", zone)
			}
		}
	})

	t.Run("are refused by name", func(t *testing.T) {
		r.wantRefused(t, "filters", `{"report": "hours", "filters": %s}`, [][2]string{
			{`{"at": {"within": "next_week"}}`, "last_N_days"},
			{`{"at": {"within": "last_0_days"}}`, "from 1 to 9999"},
			{`{"at": {"within": "last_10000_days"}}`, "from 1 to 9999"},
			{`{"at": {"within": ["today"]}}`, "first and last day"},
			{`{"at": {"within": ["today", "today"]}}`, "ISO 8601"},
			{`{"note": {"within": "today"}}`, `"note" has the type text`},
		})
		r.wantRefused(t, "params", `{"report": "echo", "params": %s}`, [][2]string{
			{`{"day": {"start_of": "soon"}}`, "last_N_days"},
			{`{"day": {"within": "today"}}`, "start_of"},
			{`{"day": {"start_of": "today", "end_of": "today"}}`, "start_of"},
			{`{"day": {}}`, "start_of"},
			{`{"n": {"start_of": "today"}}`, "a number"},
		})
	})

	t.Run("match the calendar, or are refused, whatever is sent", func(t *testing.T) {
		seedRapid(t, 300)
		rapid.Check(t, func(rt *rapid.T) {
			today := time.Date(2023, 12, 1+rapid.IntRange(0, 500).Draw(rt, "day"), 0, 0, 0, 0, time.UTC)
			period, first, last := drawPeriod(rt, today)
			junk := rapid.IntRange(0, 4).Draw(rt, "junk") == 0
			if junk {
				at := rapid.IntRange(0, len(period)).Draw(rt, "at")
				period = period[:at] + rapid.StringMatching(`[^\x00\s\x{a0}0-9]+`).Draw(rt, "inserted") + period[at:]
			}
			sent, _ := json.Marshal(period)
			job, err := r.onDay(t, today.Format(time.DateOnly), fmt.Sprintf(`{"report": "hours", "filters": {"at": {"within": %s}}}`, sent))
			if junk {
				wantFieldError(t, period, err, "22023", "filters", "a period")
			} else if want := fmt.Sprintf(`[%q, %q]`, first.Format(time.DateOnly), last.Format(time.DateOnly)); !strings.Contains(job, want) {
				rt.Fatalf("%s on %s: got %s, %v; want %s", period, today, job, err, want)
			}
		})
	})
}

// drawPeriod returns a period with its first and last day, which it finds by walking the calendar.
func drawPeriod(t *rapid.T, today time.Time) (name string, first, last time.Time) {
	starts := map[string]func(time.Time) bool{
		"day":     func(time.Time) bool { return true },
		"week":    func(day time.Time) bool { return day.Weekday() == time.Monday },
		"month":   func(day time.Time) bool { return day.Day() == 1 },
		"quarter": func(day time.Time) bool { return day.Day() == 1 && day.Month()%3 == 1 },
		"year":    func(day time.Time) bool { return day.YearDay() == 1 },
	}
	unit := rapid.SampledFrom([]string{"day", "week", "month", "quarter", "year", "days"}).Draw(t, "unit")
	if unit == "days" {
		n := rapid.IntRange(1, 9999).Draw(t, "n")
		return fmt.Sprintf("last_%d_days", n), today.AddDate(0, 0, -n), today.AddDate(0, 0, -1)
	}
	walk := func(day time.Time, step int) time.Time {
		for !starts[unit](day) {
			day = day.AddDate(0, 0, step)
		}
		return day
	}
	name, first = "this_"+unit, walk(today, -1)
	if rapid.Bool().Draw(t, "last") {
		name, first = "last_"+unit, walk(first.AddDate(0, 0, -1), -1)
	}
	name = strings.NewReplacer("this_day", "today", "last_day", "yesterday").Replace(name)
	return name, first, walk(first.AddDate(0, 0, 1), 1).AddDate(0, 0, -1)
}

// period draws a value for within. The model's rows are years old, but not 9,999 days.
func (m *modelRequest) period() (any, rowTest) {
	if m.errs("filters") {
		return m.oneOf(foreignNames...), nil
	}
	if m.upTo(1) == 0 {
		name := m.oneOf("today", "last_month", "last_9999_days")
		return m.asTyped(name), func(row modelRow) bool { return row.At != nil && name == "last_9999_days" }
	}
	day := func() string { return modelEpoch.AddDate(0, 0, m.upTo(5)).Format(time.DateOnly) }
	first, last := day(), day()
	return []string{first, last}, func(row modelRow) bool {
		return row.At != nil && first <= row.At.In(m.zone).Format(time.DateOnly) && row.At.In(m.zone).Format(time.DateOnly) <= last
	}
}
