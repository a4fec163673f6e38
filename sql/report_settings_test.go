package sql_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"pgexport/sql/pgtest"
)

// settingsOf returns the settings of a job's plan, for a reader.
func (r requester) settingsOf(t *testing.T, job, reader string) (map[string]string, error) {
	t.Helper()
	plan, err := r.plan(t, r.mustInsert(t, job), reader, "settings")
	if err != nil {
		return nil, err
	}
	var list []struct{ Name, Value string }
	err = json.Unmarshal([]byte(plan), &list)
	settings := map[string]string{}
	for _, s := range list {
		settings[s.Name] = s.Value
	}
	return settings, err
}

func TestSessionSettings(t *testing.T) {
	r := newRequester(t, `
		CREATE TABLE open AS SELECT 1 AS tenant; CREATE TABLE by_user AS TABLE open; CREATE TABLE by_tenant AS TABLE open;
		ALTER TABLE by_user ENABLE ROW LEVEL SECURITY;
		ALTER TABLE by_tenant ENABLE ROW LEVEL SECURITY;
		CREATE POLICY p ON by_user USING (current_setting('app.user') = 'ann');
		CREATE POLICY p ON by_tenant USING (current_setting('app.tenant')::int = tenant);
		UPDATE pgexport.export_settings SET max_jobs_per_minute = NULL;
		INSERT INTO pgexport.export_reports (name, source, session_settings) VALUES ('all', 'by_tenant', '{
			"app.tenant": "{tenant_id}", "app.label": "100%s {app_role}/{requested_by}", "app.level": 3,
			"jwt.claims": {"sub": "{requested_by}", "roles": ["{app_role}"], "n": 1}}')`)
	reader := r.Role(t, "reader").User

	t.Run("hold any value as it was given", func(t *testing.T) {
		seedRapid(t, 100)
		text := rapid.OneOf(rapid.StringMatching(`[^\x00]{1,9}`),
			rapid.SampledFrom([]string{"{app_role}", "{tenant_id}", `", "sub": "x`, `\`, "%1$s", "%", "'"}))
		rapid.Check(t, func(rt *rapid.T) {
			tenant, user, role := "t"+text.Draw(rt, "tenant"), text.Draw(rt, "user"), text.Draw(rt, "role")
			job, _ := json.Marshal(map[string]string{"report": "all", "tenant_id": tenant, "requested_by": user, "app_role": role})
			got, err := r.settingsOf(t, string(job), reader)
			var claims struct {
				Sub   string
				Roles [1]string
			}
			if err != nil || json.Unmarshal([]byte(got["jwt.claims"]), &claims) != nil || claims.Sub != user || claims.Roles[0] != role ||
				got["app.tenant"] != tenant || got["app.label"] != "100%s "+role+"/"+user || got["app.level"] != "3" {
				rt.Fatalf("%s gave %q, %v", job, got, err)
			}
		})
	})

	t.Run("need the fields that they use", func(t *testing.T) {
		for _, field := range []string{"tenant_id", "requested_by", "app_role"} {
			r.wantRefused(t, field, `{"report": "all", "tenant_id": "1", "requested_by": "ann", "app_role": "admin", %q: null}`, [][2]string{{field, "give"}})
		}
	})

	t.Run("need a policy that reads them", func(t *testing.T) {
		const both, user = `{"app.tenant": "{tenant_id}", "App.User": "{requested_by}"}`, `{"app.user": "{requested_by}"}`
		for i, c := range []struct{ source, column, settings, login, problem string }{
			{"by_tenant", "", both, reader, ""},
			{"by_user", "", both, reader, "reads app.tenant"},
			{"by_user", "tenant", both, reader, ""},
			{"by_user", "tenant", user, r.User, "owns the table"},
			{"open", "tenant", user, reader, "reads app.user"},
			{"open", "tenant", `{"app.role": "{app_role}"}`, reader, "reads app.role"},
			{"open", "tenant", `{"app.tenant": "{tenant_id}", "app.mode": "export"}`, reader, ""},
		} {
			name := fmt.Sprint("case", i)
			r.Exec(t, "INSERT INTO pgexport.export_reports (name, source, tenant_column, session_settings) VALUES ($1, $2, nullif($3, ''), $4)",
				name, c.source, c.column, c.settings)
			_, err := r.settingsOf(t, fmt.Sprintf(`{"report": %q, "tenant_id": "1", "requested_by": "ann", "app_role": "a"}`, name), c.login)
			listed := pgtest.Value[string](t, r.DB, "SELECT coalesce(min(problem), '') FROM pgexport.check_reports($1) WHERE report = $2", c.login, name)
			if c.problem != "" {
				wantFieldError(t, name, err, "42501", "report", c.problem)
			}
			if !strings.Contains(listed, c.problem) || c.problem == "" && (err != nil || listed != "") {
				t.Errorf("%+v: the plan says %v, and check_reports %q", c, err, listed)
			}
		}
	})

	t.Run("are checked when written", func(t *testing.T) {
		for settings, message := range map[string]string{
			`["app.user"]`:                               "a JSON object",
			`{"role": "postgres"}`:                       "run_as",
			`{"PgExport.tenant_id": "1"}`:                "of your own",
			`{"a.b = 1; RESET role": "1"}`:               "of your own",
			`{"a.b": "1", "A.B": "2"}`:                   "twice",
			`{"app.taken": "1"}`:                         "twice",
			`{"a.b": null}`:                              "is null",
			`{"a.b": {"sub": "{user_id}"}}`:              "unknown field {user_id}",
			`{"a.b": "{ tenant_id }"}`:                   "unknown field",
			`{"a.b": "{\"sub\": \"{requested_by}\"}"}`:   "the object itself",
			`{"a.` + strings.Repeat("b", 64) + `": "1"}`: "of your own",
		} {
			_, err := r.Pool.Exec(t.Context(),
				"INSERT INTO pgexport.export_reports (name, source, tenant_setting, session_settings) VALUES ('bad', 'open', 'app.taken', $1)", settings)
			wantFieldError(t, settings, err, "22023", "session_settings", message)
		}
	})
}
