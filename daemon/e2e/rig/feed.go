package rig

const (
	MarkOrders = "UPDATE orders o SET exported = true FROM pgexport_batch b WHERE o.id = b.id"
	FeedJob    = `{"report": "feed"}`
)

// LoadFeed creates the sample orders, none of them sent, and the report feed that sends them.
func (s *Site) LoadFeed(rows int) {
	s.T.Helper()
	s.LoadOrders(rows)
	s.DBA.Exec(s.T, `
		ALTER TABLE orders ADD exported boolean NOT NULL DEFAULT false, ADD version integer NOT NULL DEFAULT 1;
		CREATE VIEW unsent AS SELECT * FROM orders WHERE NOT exported;
		GRANT UPDATE (exported) ON orders TO `+s.Exporter.User+`;
		INSERT INTO pgexport.export_reports (name, source, key_columns, mark_sql)
		VALUES ('feed', 'unsent', '{id}', '`+MarkOrders+`')`)
}
