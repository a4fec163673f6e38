-- Marking jobs that could read the same rows never run side by side, even if
-- they name different reports. Nor do two jobs that share a cursor.

-- What a running job of this feed holds. For changes it is the cursor. For a mark it is
-- the whole source, or else one value of the tenant column. That takes a column on which
-- two spellings cannot mean one tenant, as they can with citext or a policy's cast.
CREATE OR REPLACE FUNCTION pgexport.rows_held(report pgexport.export_reports, tenant_id text)
RETURNS jsonb LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object('cursor', report.name, 'tenant', tenant_id)
    WHERE report.changed_column IS NOT NULL
    UNION ALL
    SELECT jsonb_build_object('source', report.source, 'tenant', tenant_id, 'column', (
        SELECT report.tenant_column
        FROM pgexport.find_source(report.source) AS s, array_position(s.columns, report.tenant_column) AS n,
             pgexport.base_type(s.types[n]) AS t
        WHERE t.base = ANY ('{smallint,integer,bigint,uuid,text,varchar}'::regtype[])
          AND NOT EXISTS (SELECT FROM pg_collation WHERE oid = s.collations[n] AND NOT collisdeterministic)))
    WHERE report.mark_sql IS NOT NULL
$$;

CREATE OR REPLACE FUNCTION pgexport.needs_held_rows(report pgexport.export_reports, tenant_id text, held jsonb[])
RETURNS boolean LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM unnest(held) AS h
        WHERE (h ->> 'cursor' = report.name AND h ->> 'tenant' IS NOT DISTINCT FROM tenant_id)
           OR (report.mark_sql IS NOT NULL AND h ->> 'source' = report.source
               AND (h ->> 'column' = report.tenant_column AND h ->> 'tenant' <> tenant_id) IS NOT TRUE))
$$;
