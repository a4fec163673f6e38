-- The report that many examples take for granted.
INSERT INTO pgexport.export_reports (name, source, key_columns, tenant_column)
VALUES ('orders', 'public.orders', '{id}', 'tenant_id');
