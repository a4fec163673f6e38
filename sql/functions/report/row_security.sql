-- Where settings alone guard a report, a mistake in row-level security
-- raises no error: it exports every tenant's rows, or none.

-- What reading a source reaches through views, and the role whose policies
-- apply there. That role is null where it is the reader and the reader unknown.
CREATE OR REPLACE FUNCTION pgexport.reached_objects(source pgexport.source, reader oid)
RETURNS TABLE (catalog oid, object oid, role oid) LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE reached (catalog, object, role) AS (
        SELECT 'pg_class'::regclass::oid, source.relation, reader
        UNION
        SELECT d.refclassid, d.refobjid,
               CASE WHEN (SELECT option_value::boolean FROM pg_options_to_table(v.reloptions)
                          WHERE option_name = 'security_invoker')
                    THEN reader ELSE v.relowner END
        FROM reached
        JOIN pg_class v ON (v.tableoid, v.oid) = (reached.catalog, reached.object) AND v.relkind = 'v'
        JOIN pg_rewrite r ON r.ev_class = v.oid AND r.ev_type = '1'
        JOIN pg_depend d ON (d.classid, d.objid) = (r.tableoid, r.oid) AND d.refobjid <> v.oid
    )
    SELECT * FROM reached
$$;

CREATE OR REPLACE FUNCTION pgexport.read_policies(relation oid, role oid)
RETURNS SETOF pg_policy LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM pg_policy
    WHERE polrelid = relation AND polcmd IN ('r', '*')
      AND EXISTS (SELECT FROM unnest(polroles) AS grantee
                  WHERE CASE grantee WHEN 0 THEN true ELSE pg_has_role(role, grantee, 'USAGE') IS NOT FALSE END)
$$;

-- False if nothing that the source reaches can be reading one of the settings.
CREATE OR REPLACE FUNCTION pgexport.may_read_tenant(source pgexport.source, reader oid, settings text[])
RETURNS boolean LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH reached AS (SELECT * FROM pgexport.reached_objects(source, reader)),
         tenant (names) AS (SELECT array_agg(pgexport.keyword(name)) FROM unnest(settings) AS name)
    SELECT EXISTS (
        SELECT FROM reached JOIN pg_class c ON (c.tableoid, c.oid) = (catalog, object) AND c.relrowsecurity,
             pgexport.read_policies(c.oid, role) AS p
        WHERE pgexport.mentions(p.polqual, names)
           OR EXISTS (SELECT FROM pg_depend d  -- it may, through a function or another relation
                      WHERE (d.classid, d.objid) = ('pg_policy'::regclass, p.oid) AND d.refobjid <> c.oid
                        AND d.refclassid IN ('pg_proc'::regclass, 'pg_class'::regclass))
    ) OR EXISTS (
        SELECT FROM reached JOIN pg_class v ON (v.tableoid, v.oid) = (catalog, object) AND v.relkind = 'v'
        JOIN pg_rewrite r ON r.ev_class = v.oid AND r.ev_type = '1'
        WHERE pgexport.mentions(r.ev_action, names)
    ) OR EXISTS (
        SELECT FROM reached JOIN pg_proc f ON (f.tableoid, f.oid) = (catalog, object), unnest(names) AS name
        WHERE f.proretset OR pgexport.mentions(f.prosqlbody, names) OR strpos(lower(f.prosrc), quote_literal(name)) > 0
    )
    FROM tenant
$$;

-- Null if the policies would apply, or if the catalog cannot tell, as inside a function.
CREATE OR REPLACE FUNCTION pgexport.row_security_problem(report pgexport.export_reports, source pgexport.source, reader text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reader_id oid := to_regrole(quote_ident(coalesce(report.run_as, reader)));
    settings text[] := pgexport.guarding_settings(report);
    or_column text := CASE WHEN 'pgexport.tenant_id' = ANY (settings) THEN ', or set tenant_column' ELSE '' END;
    guarded record;
    why text;
BEGIN
    IF settings IS NULL OR source.relation IS NULL THEN
        RETURN NULL;
    END IF;

    FOR guarded IN
        SELECT c.oid::regclass AS name, c.relowner, c.relforcerowsecurity, o.role, r.rolsuper, r.rolbypassrls
        FROM pgexport.reached_objects(source, reader_id) AS o
        JOIN pg_class c ON (c.tableoid, c.oid) = (o.catalog, o.object) AND c.relrowsecurity
        LEFT JOIN pg_roles r ON r.oid = o.role
    LOOP
        why := CASE
            WHEN guarded.role IS NULL THEN NULL
            WHEN guarded.rolsuper THEN 'is a superuser'
            WHEN guarded.rolbypassrls THEN 'has BYPASSRLS'
            WHEN pg_has_role(guarded.role, guarded.relowner, 'USAGE') AND NOT guarded.relforcerowsecurity
                THEN 'owns the table, which lacks FORCE ROW LEVEL SECURITY'
            WHEN NOT EXISTS (SELECT FROM pgexport.read_policies(guarded.name, guarded.role) WHERE polpermissive)
                THEN 'has no policy that lets it read a row'
        END;
        IF why IS NOT NULL THEN
            RETURN format('row-level security on %s would not pick the job''s rows: it is read as %s, who %s; %s',
                guarded.name, guarded.role::regrole, why,
                CASE WHEN guarded.role = reader_id THEN 'change that, or set run_as'
                     ELSE 'give the view security_invoker = true' END || or_column);
        END IF;
    END LOOP;

    IF NOT pgexport.may_read_tenant(source, reader_id, settings) THEN
        RETURN format('no policy or view behind %s reads %s; enable row-level security with a policy that does%s',
                      source.name, settings[1], or_column);
    END IF;
    RETURN NULL;
END $$;
