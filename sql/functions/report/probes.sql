-- For `pgexport check`: a plan for each report that fits its source, which reads
-- one row of every column that a job could touch. A function gets null for each
-- argument that it requires. Feeds have trials of their own.
CREATE OR REPLACE FUNCTION pgexport.report_probes(tenant_id text, abilities text[] DEFAULT '{source}')
RETURNS TABLE (report text, source text, guesses_arguments boolean, plan jsonb)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT r.name, pgexport.moved_source(r.source, (parse_ident(src.name))[1]), call.arguments IS NOT NULL, jsonb_build_object(
        'query', format('SELECT %s FROM %s%s AS s%s LIMIT 1', touched.columns, src.name,
            CASE WHEN src.routine IS NOT NULL THEN format('(%s)', call.arguments) END,
            CASE WHEN cardinality(src.columns) = 1 THEN format(' (%I)', src.columns[1]) END),
        'format', 'csv', 'compression', 'none',
        'options', pgexport.resolved_options('csv', NULL, NULL),
        'run_as', r.run_as,
        'settings', pgexport.job_settings(r, src, report_probes.tenant_id,
            CASE WHEN r.session_settings IS NOT NULL THEN repeat('0', 32) END,  -- reads as a number and as a UUID
            r.allowed_app_roles[1]))
    FROM pgexport.export_reports r,
         pgexport.probed_source(r, report_probes.tenant_id) AS src,
         LATERAL (SELECT string_agg(DISTINCT format('s.%I', name), ', ')
                  FROM unnest(r.allowed_columns || r.filter_columns || r.key_columns || r.tenant_column) AS name
                  WHERE name IS NOT NULL) AS touched (columns),
         LATERAL (SELECT string_agg(format('%I => NULL::%s', a.name, pgexport.type_name(a.type)), ', ')
                  FROM pgexport.source_arguments(src) AS a WHERE a.required AND a.name IS NOT NULL) AS call (arguments)
    WHERE r.mark_sql IS NULL AND NOT EXISTS (SELECT FROM pgexport.report_problems(r))
      AND pgexport.is_able(abilities, '{}', r)
    ORDER BY r.name
$$;
