//go:build large

package export

import (
	"fmt"
	"testing"
	"time"

	"pgexport/daemon/e2e/rig"
	"pgexport/sql/pgtest"
)

func TestLargeEachOfManySchemasGivesItsOwnRows(t *testing.T) {
	const schemas = 2000
	s := rig.NewSite(t)
	s.DBA.Exec(t, fmt.Sprintf(`DO $$ BEGIN FOR n IN 1..%d LOOP
		EXECUTE format('CREATE SCHEMA tenant_%%1$s; GRANT USAGE ON SCHEMA tenant_%%1$s TO %s;
		                CREATE TABLE tenant_%%1$s.bills AS SELECT %%1$s AS id', n);
		COMMIT;
	END LOOP; END $$`, schemas, s.Exporter.User))
	s.DBA.Exec(t, `
		INSERT INTO pgexport.export_reports (name, source, key_columns, tenant_schema, options)
		VALUES ('bills', 'tenant_1.bills', '{id}', 'tenant_{tenant_id}', '{"profile": "data"}')`)

	began := time.Now()
	s.App.Exec(t, "INSERT INTO pgexport.export_jobs (report, tenant_id) SELECT 'bills', generate_series(1, $1::int)", schemas)
	t.Logf("inserted in %v", time.Since(began))
	s.Serve()
	for done := 100; done <= schemas; done += 100 {
		rig.WaitUntilTrue(t, s.App, "SELECT count(finished_at) >= $1 FROM pgexport.export_jobs", done)
	}
	t.Logf("exported in %v", time.Since(began))

	for tenant, id := range pgtest.Value[map[string]string](t, s.App, "SELECT json_object_agg(tenant_id, id) FROM pgexport.export_jobs") {
		if file := s.File(s.WaitFor(id, "done")); string(file) != "id\n"+tenant+"\n" {
			t.Fatalf("tenant %s got %q", tenant, file)
		}
	}
}
