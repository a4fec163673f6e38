package sql_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"pgexport/sql/pgtest"
)

func TestASchemaForEachTenant(t *testing.T) {
	longest := strings.Repeat("é", 30) + "x" // 63 bytes with its prefix
	tenants := []string{"model", "acme", "Acme", `a".b, public; --`, "t_model.", longest}
	r := newRequester(t, "CREATE SCHEMA t_empty")
	for i, tenant := range tenants {
		r.Exec(t, fmt.Sprintf(`
			CREATE SCHEMA %[1]s; CREATE TYPE %[1]s.state AS ENUM ('new', 'paid');
			CREATE TABLE %[1]s.bills AS SELECT %[2]d AS n, 'paid'::%[1]s.state AS state;
			CREATE FUNCTION %[1]s.sums(state %[1]s.state, since date) RETURNS SETOF int LANGUAGE sql AS 'SELECT %[2]d';
			CREATE FUNCTION %[1]s.sums(text) RETURNS SETOF int LANGUAGE sql AS 'SELECT -1'`, pgx.Identifier{"t_" + tenant}.Sanitize(), i))
	}
	r.Exec(t, `INSERT INTO pgexport.export_reports (name, source, tenant_schema) VALUES
		('bills', 't_model.bills', 't_{tenant_id}'), ('sums', 't_model.sums(t_model.state, date)', 't_{tenant_id}'), ('short', 't_model.bills', 'p{tenant_id}')`)
	quoted := func(text string) string {
		encoded, _ := json.Marshal(text)
		return string(encoded)
	}
	const bills = `{"report": "bills", "tenant_id": %s, "filters": {"state": "paid"}}`

	t.Run("each reads its own", func(t *testing.T) {
		for i, tenant := range tenants {
			own := [][2]string{{quoted(tenant), fmt.Sprint(i)}}
			r.wantRows(t, bills, own)
			r.wantRows(t, `{"report": "sums", "tenant_id": %s, "params": {"state": "new", "since": {"start_of": "today"}}}`, own)
			if settings, err := r.settingsOf(t, fmt.Sprintf(bills, quoted(tenant)), r.User); settings["search_path"] != "t_"+tenant {
				t.Errorf("%s has the settings %q, %v", tenant, settings, err)
			}
		}
	})

	t.Run("no other name reads any", func(t *testing.T) {
		r.wantRefused(t, "tenant_id", bills, [][2]string{{"null", "give the tenant"}, {`"ACME"`, `no schema "t_ACME"`}, {quoted(longest + "y"), "63 bytes"}})
		r.wantRefused(t, "tenant_id", `{"report": "short", "tenant_id": %q}`, [][2]string{{"ublic", "no schema"}, {"g_catalog", "no schema"}, {"gexport", "no schema"}})
		_, err := r.insert(t, fmt.Sprintf(bills, `"empty"`))
		wantFieldError(t, "a schema without the table", err, "55000", "report", "source is gone")

		seedRapid(t, 100)
		rapid.Check(t, func(rt *rapid.T) {
			name := rapid.SampledFrom(tenants).Draw(rt, "tenant") + rapid.StringMatching(`[". ,;%]|[^\x00]{1,40}`).Draw(rt, "more")
			r.wantRefused(t, "tenant_id", bills, [][2]string{{quoted(name), "no schema"}})
		})
	})

	t.Run("check reads the tenant's, or else the model", func(t *testing.T) {
		for tenant, schema := range map[string]string{"acme": "t_acme", "empty": "t_empty", "nobody": "t_model"} {
			if !pgtest.Value[bool](t, r.DB, `
				SELECT source = $2 || '.bills' AND strpos(plan ->> 'query', source) > 0
				       AND plan -> 'settings' @> jsonb_build_array(jsonb_build_object('name', 'search_path', 'value', $2::text))
				FROM pgexport.report_probes($1) WHERE report = 'bills'`, tenant, schema) {
				t.Errorf("the probe for %s does not read %s", tenant, schema)
			}
		}
	})

	t.Run("the pattern is checked when written", func(t *testing.T) {
		for _, c := range [][3]string{
			{"tenant_schema = '{tenant_id}'", "tenant_schema", "a prefix"},
			{"tenant_schema = ''", "tenant_schema", "a prefix"},
			{"tenant_schema = 't_{tenant}'", "tenant_schema", "a prefix"},
			{"tenant_schema = 't_{tenant_id}.bills'", "tenant_schema", "a schema's name"},
			{"tenant_independent = true", "tenant_independent", "beside tenant_schema"},
			{"key_columns = '{n}', mark_sql = 'DELETE FROM t_model.bills USING exported'", "tenant_schema", "mark_sql"},
		} {
			_, err := r.Pool.Exec(t.Context(), "UPDATE pgexport.export_reports SET "+c[0]+" WHERE name = 'bills'")
			wantFieldError(t, c[0], err, "22023", c[1], c[2])
		}
	})

	t.Run("jobs outlive the model", func(t *testing.T) {
		r.Exec(t, "DROP SCHEMA t_model CASCADE")
		r.wantRows(t, bills, [][2]string{{`"acme"`, "1"}})
	})
}
