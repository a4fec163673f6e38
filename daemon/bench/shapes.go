package main

import (
	"fmt"
	"log"
)

// shapesSQL gives the sample's orders the keys, and the lack of them, that applications have.
const shapesSQL = `
	CREATE TABLE by_uuid AS
	SELECT md5(id::text)::uuid AS id, tenant_id, created_at, status, total, customer_name, email, note FROM orders ORDER BY orders.id;
	ALTER TABLE by_uuid ADD PRIMARY KEY (id);
	CREATE INDEX ON by_uuid (tenant_id, id);

	CREATE TABLE keyless AS TABLE orders;

	CREATE TABLE tenants AS SELECT DISTINCT tenant_id AS id, 'Tenant ' || tenant_id AS name FROM orders;
	ALTER TABLE tenants ADD PRIMARY KEY (id);
	CREATE VIEW joined AS SELECT o.*, t.name AS tenant FROM orders o JOIN tenants t ON t.id = o.tenant_id;

	INSERT INTO pgexport.export_reports (name, source, key_columns, tenant_column, tenant_independent)
	VALUES ('by_uuid', 'by_uuid', '{id}', NULL, true), ('by_tenant', 'by_uuid', '{id}', 'tenant_id', false),
	       ('keyless', 'keyless', NULL, NULL, true), ('joined', 'joined', '{id}', NULL, true)`

// benchShapes races each shape of table against what a user would type for it.
func benchShapes(r *rig, out *report) {
	log.Println("  loading the shapes")
	r.exec(shapesSQL)
	r.exec("VACUUM (ANALYZE, FREEZE) by_uuid, keyless, tenants")
	r.exec("CHECKPOINT")
	defer r.exec("DROP TABLE by_uuid, keyless, tenants CASCADE")

	copyOf := func(what string) *contender { return r.psql(`\copy `+what, plainCopySQL(what), "") }
	var (
		orders = copyOf("orders")
		byUUID = copyOf("by_uuid")
	)
	tenantRows := value[int](r.database, "SELECT count(*) FROM by_uuid WHERE tenant_id = 42")
	shapes := []struct {
		name, request, order string
		rows                 int
		peer                 *contender
		target               float64
	}{
		{"Serial key", `"report": "orders"`, "key", r.rows, orders, 0.8},
		{"Newest first", `"report": "orders", "order_by": ["id desc"]`, "key", r.rows, orders, 0.9},
		{"Random UUID key", `"report": "by_uuid"`, "key", r.rows, byUUID, 1.15},
		{"Random UUID key, in any order", `"report": "by_uuid"`, "any", r.rows, byUUID, 0.8},
		{"One tenant's 40% of it, in any order", `"report": "by_tenant", "tenant_id": "42"`, "any", tenantRows, copyOf("(SELECT * FROM by_uuid WHERE tenant_id = 42)"), 1},
		{"No key, in any order", `"report": "keyless"`, "any", r.rows, copyOf("keyless"), 0.8},
		{"A view with a join", `"report": "joined"`, "key", r.rows, copyOf("(TABLE joined)"), 1},
		{"Sorted by another column", `"report": "orders", "order_by": ["total"]`, "key", r.rows, copyOf("(TABLE orders ORDER BY total)"), 1},
	}

	var all []*contender
	ours := make([]*contender, len(shapes))
	for i, s := range shapes {
		job := fmt.Sprintf(`{%s, "options": {"profile": "data", "order": %q}}`, s.request, s.order)
		ours[i] = r.ours(s.name, export{db: r.database, jobs: []string{job}, rows: s.rows})
		if i == 0 || s.peer != shapes[i-1].peer {
			all = append(all, s.peer)
		}
		all = append(all, ours[i])
	}
	out.addTable(thousands(r.rows)+" orders", r.race(all...))
	for i, s := range shapes {
		out.atMost(s.name, ours[i].seconds/s.peer.seconds, s.target, "×")
	}
}
