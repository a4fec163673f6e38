CREATE OR REPLACE FUNCTION pgexport.check_app_role(app_role text, report pgexport.export_reports)
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF report.allowed_app_roles IS NOT NULL AND (app_role = ANY (report.allowed_app_roles)) IS NOT TRUE THEN
        PERFORM pgexport.refuse_field('app_role', format('%s may not run report %s; give one of its allowed_app_roles',
            pgexport.shown(app_role), pgexport.shown(report.name)), '42501');
    END IF;
END $$;

CREATE OR REPLACE FUNCTION pgexport.has_tenants(report pgexport.export_reports)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT num_nonnulls(report.tenant_column, report.tenant_setting, report.tenant_schema) > 0
        OR pgexport.settings_using(report, 'tenant_id') IS NOT NULL
$$;

-- Whether this tenant and role may run the report at all.
CREATE OR REPLACE FUNCTION pgexport.check_audience(job pgexport.export_jobs, report pgexport.export_reports)
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    has_tenants boolean := pgexport.has_tenants(report);
BEGIN
    PERFORM pgexport.check_app_role(job.app_role, report);
    IF has_tenants AND job.tenant_id IS NULL THEN
        PERFORM pgexport.refuse_field('tenant_id',
            format('report %s exports one tenant''s rows; give the tenant', pgexport.shown(report.name)));
    ELSIF NOT has_tenants AND NOT report.tenant_independent AND job.tenant_id IS NOT NULL THEN
        PERFORM pgexport.refuse_field('tenant_id', format(
            'report %s would export every tenant''s rows; it needs tenant_column, tenant_setting or tenant_independent',
            pgexport.shown(report.name)), '42501');
    ELSIF report.session_settings IS NOT NULL THEN
        PERFORM pgexport.check_settings_filled(job, report);
    END IF;
END $$;

-- Limits, listings and erase compare tenant_id as text, so a second spelling
-- of a tenant would escape them.
CREATE OR REPLACE FUNCTION pgexport.tenant_sql(tenant_id text, report pgexport.export_reports, source pgexport.source)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target pgexport.target := pgexport.column_target('tenant_id', report.tenant_column, report, source, 'UTC');
    printed text;
BEGIN
    target.name := 'tenant';  -- the column may be outside the report
    printed := CASE
        WHEN target.base_type = 'bpchar'::regtype THEN rtrim(tenant_id)
        WHEN target.kind = 'text' THEN tenant_id
        ELSE pgexport.read_stored_value(target, to_jsonb(tenant_id))
    END;
    IF target.kind = 'numeric' THEN
        printed := trim_scale(printed::numeric);
    END IF;
    IF printed <> tenant_id THEN
        PERFORM pgexport.refuse_field('tenant_id',
            format('write %s as %s, since a tenant has one spelling', pgexport.shown(tenant_id), pgexport.shown(printed)));
    END IF;
    RETURN pgexport.comparison_sql(target, 'eq', printed);
END $$;
