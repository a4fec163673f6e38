-- Marking jobs that could read the same rows never run side by side, even if
-- they name different reports.

-- The rows that a running job of this report holds: its whole source, or else
-- one value of the tenant column. That takes a column on which two spellings
-- cannot mean one tenant, as they can with citext or a policy's cast.
CREATE OR REPLACE FUNCTION pgexport.rows_held(report pgexport.export_reports, tenant_id text)
RETURNS jsonb LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object('source', report.source, 'tenant', tenant_id, 'column', (
        SELECT report.tenant_column
        FROM pgexport.find_source(report.source) AS s, array_position(s.columns, report.tenant_column) AS n,
             pgexport.base_type(s.types[n]) AS t
        WHERE t.base = ANY ('{smallint,integer,bigint,uuid,text,varchar}'::regtype[])
          AND NOT EXISTS (SELECT FROM pg_collation WHERE oid = s.collations[n] AND NOT collisdeterministic)))
$$;

CREATE OR REPLACE FUNCTION pgexport.needs_held_rows(report pgexport.export_reports, tenant_id text, held jsonb[])
RETURNS boolean LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT report.mark_sql IS NOT NULL AND EXISTS (
        SELECT FROM unnest(held) AS h
        WHERE h ->> 'source' = report.source
          AND (h ->> 'column' = report.tenant_column AND h ->> 'tenant' <> tenant_id) IS NOT TRUE)
$$;
