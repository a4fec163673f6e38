-- The settings under which a job reads, for policies and views to go by.

-- The names of the report's session_settings that use one of these fields.
CREATE OR REPLACE FUNCTION pgexport.settings_using(report pgexport.export_reports, VARIADIC fields text[])
RETURNS text[] LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT array_agg(DISTINCT key) FROM jsonb_each_text(report.session_settings), unnest(fields) AS field
            WHERE strpos(value, '{' || field || '}') > 0);
END $$;

-- The settings of which a policy or view must read one, or the job would get
-- other people's rows. Null if nothing depends on that.
CREATE OR REPLACE FUNCTION pgexport.guarding_settings(report pgexport.export_reports)
RETURNS text[] LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    of_tenant text[] := array_remove(report.tenant_setting || pgexport.settings_using(report, 'tenant_id'), NULL);
    of_user text[] := pgexport.settings_using(report, 'requested_by');
    of_role text[] := pgexport.settings_using(report, 'app_role');
BEGIN
    RETURN CASE
        WHEN of_tenant <> '{}' AND num_nonnulls(report.tenant_column, report.tenant_schema) = 0
            THEN of_tenant || '{pgexport.tenant_id}'
        WHEN of_user IS NOT NULL THEN of_user || '{pgexport.requested_by}'
        WHEN of_role IS NOT NULL THEN of_role || '{pgexport.app_role}'
    END;
END $$;

-- format fills the template in one pass, so a field that looks like a placeholder stays as it is.
CREATE OR REPLACE FUNCTION pgexport.filled_setting(template jsonb, tenant_id text, requested_by text, app_role text)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format(
        replace(replace(replace(replace(template #>> '{}', '%', '%%'), '{tenant_id}', '%1$s'), '{requested_by}', '%2$s'), '{app_role}', '%3$s'),
        VARIADIC array_agg(CASE WHEN jsonb_typeof(template) = 'string' THEN field ELSE left(substr(to_json(field)::text, 2), -1) END ORDER BY n))
    FROM unnest(ARRAY[tenant_id, requested_by, app_role]) WITH ORDINALITY AS given (field, n)
$$;

-- As a plan has them. A search path of one name still starts with pg_catalog,
-- and a table that the tenant lacks is then an error, not another schema's.
CREATE OR REPLACE FUNCTION pgexport.job_settings(
    report pgexport.export_reports, source pgexport.source, tenant_id text, requested_by text, app_role text)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (
        SELECT jsonb_agg(jsonb_build_object('name', name, 'value', coalesce(value, '')))
        FROM (VALUES ('pgexport.tenant_id', tenant_id),
                     ('pgexport.requested_by', requested_by),
                     ('pgexport.app_role', app_role),
                     (report.tenant_setting, tenant_id)
              UNION ALL
              SELECT key, pgexport.filled_setting(value, tenant_id, requested_by, app_role) FROM jsonb_each(report.session_settings)
              UNION ALL
              SELECT 'search_path', (parse_ident(source.name))[1] WHERE report.tenant_schema IS NOT NULL) AS s (name, value)
        WHERE name IS NOT NULL);
END $$;

CREATE OR REPLACE FUNCTION pgexport.check_session_settings()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    name text;
    value jsonb;
    unknown text;
    taken text[] := ARRAY[pgexport.keyword(NEW.tenant_setting)];
BEGIN
    NEW.session_settings := pgexport.normal_object('session_settings', NEW.session_settings, '{"app.user_id": "{requested_by}"}');
    FOR name, value IN SELECT * FROM jsonb_each(NEW.session_settings) LOOP
        unknown := substring(value::text FROM '\{(?!(?:tenant_id|requested_by|app_role)\}) *[[:alpha:]][[:alnum:]_ ]*\}');
        -- Without a dot the name would be one of PostgreSQL's own, such as role.
        IF name COLLATE "C" !~* '^[a-z_][a-z0-9_$]{0,62}(\.[a-z_][a-z0-9_$]{0,62})+$' OR pgexport.keyword(name) LIKE 'pgexport.%' THEN
            PERFORM pgexport.refuse_field('session_settings',
                format('name a setting of your own, such as app.user_id, not %s; for a role there is run_as', pgexport.shown(name)));
        ELSIF pgexport.keyword(name) = ANY (taken) THEN
            PERFORM pgexport.refuse_field('session_settings', format('%s is set twice, here or as tenant_setting', name));
        ELSIF value = 'null' THEN
            PERFORM pgexport.refuse_field('session_settings', format('%s is null; give a string or a JSON object', name));
        ELSIF unknown IS NOT NULL THEN
            PERFORM pgexport.refuse_field('session_settings',
                format('%s has the unknown field %s; use {tenant_id}, {requested_by} or {app_role}', name, unknown));
        -- A field with a quote in it could add members.
        ELSIF jsonb_typeof(value) = 'string' AND value #>> '{}' ~ '^\s*\{\s*".*:.*\{(tenant_id|requested_by|app_role)\}' THEN
            PERFORM pgexport.refuse_field('session_settings', format('%s is JSON inside a string; give the object itself', name));
        END IF;
        taken := taken || pgexport.keyword(name);
    END LOOP;

    IF NEW.tenant_independent AND pgexport.settings_using(NEW, 'tenant_id') IS NOT NULL THEN
        PERFORM pgexport.refuse_field('tenant_independent', 'it cannot be true where session_settings use {tenant_id}');
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER check_session_settings BEFORE INSERT OR UPDATE ON pgexport.export_reports
FOR EACH ROW WHEN (NEW.session_settings IS NOT NULL) EXECUTE FUNCTION pgexport.check_session_settings();

-- A policy that is given '' for a user raises no error, and may show the wrong rows.
CREATE OR REPLACE FUNCTION pgexport.check_settings_filled(job pgexport.export_jobs, report pgexport.export_reports)
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing text := CASE
        WHEN job.requested_by IS NULL AND pgexport.settings_using(report, 'requested_by') IS NOT NULL THEN 'requested_by'
        WHEN job.app_role IS NULL AND pgexport.settings_using(report, 'app_role') IS NOT NULL THEN 'app_role'
    END;
BEGIN
    IF missing IS NOT NULL THEN
        PERFORM pgexport.refuse_field(missing, format('the rows of report %s depend on it; give one', pgexport.shown(report.name)));
    END IF;
END $$;
