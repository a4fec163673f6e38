-- What the recipes of tenants.md take for granted.

-- Supabase keeps the signed-in user's claims in a setting.
CREATE SCHEMA auth;
CREATE FUNCTION auth.uid() RETURNS uuid LANGUAGE sql STABLE
AS $$ SELECT (current_setting('request.jwt.claims', true)::jsonb ->> 'sub')::uuid $$;
CREATE TABLE todos (id bigint PRIMARY KEY, user_id uuid);
ALTER TABLE todos ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_todos ON todos TO authenticated USING (user_id = (SELECT auth.uid()));
GRANT SELECT ON todos TO authenticated;

CREATE SCHEMA tenant_template;
CREATE TABLE tenant_template.invoices (id bigint PRIMARY KEY);
GRANT USAGE ON SCHEMA tenant_template TO exporter;
