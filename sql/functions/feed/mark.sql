-- Export and mark. The daemon runs mark_sql itself, since only it can become run_as.

-- The columns of pgexport_batch. No type cuts or refuses a value that the source can hold.
CREATE OR REPLACE FUNCTION pgexport.batch_columns(report pgexport.export_reports, source pgexport.source)
RETURNS TABLE (name text, type text) LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT name, format_type(base, -1)
    FROM unnest(coalesce(report.mark_columns, report.key_columns)) WITH ORDINALITY AS marked (name, n),
         pgexport.base_type(source.types[pgexport.column_position(report, source, name)])
    ORDER BY n
$$;

-- What a marking report adds to job_plan.
CREATE OR REPLACE FUNCTION pgexport.mark_plan(report pgexport.export_reports, source pgexport.source)
RETURNS jsonb LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object('mark', jsonb_build_object('sql', report.mark_sql, 'columns', jsonb_agg(c)))
    FROM pgexport.batch_columns(report, source) AS c
$$;

-- Enough of a plan for `pgexport check` to try each mark. check_reports tells of the reports left out.
CREATE OR REPLACE FUNCTION pgexport.mark_trials(abilities text[] DEFAULT '{source}')
RETURNS TABLE (report text, plan jsonb) LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT r.name, pgexport.mark_plan(r, s)
        || jsonb_build_object('run_as', r.run_as, 'relation', CASE WHEN s.relation IS NOT NULL THEN s.name END)
    FROM pgexport.export_reports r, pgexport.find_source(r.source) AS s
    WHERE r.mark_sql IS NOT NULL AND NOT EXISTS (SELECT FROM pgexport.report_problems(r))
      AND pgexport.is_able(abilities, '{}', r)
    ORDER BY r.name
$$;

CREATE OR REPLACE FUNCTION pgexport.next_sequence(job pgexport.export_jobs)
RETURNS bigint LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO pgexport.feed_sequences AS f VALUES (job.report, job.tenant_id, 1)
    ON CONFLICT (report, tenant_id) DO UPDATE SET last_sequence = f.last_sequence + 1
    RETURNING last_sequence
$$;

-- Starts the file's retention, unless a delivery is pending. True only the first time.
CREATE OR REPLACE FUNCTION pgexport.acknowledge(id uuid)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE pgexport.export_jobs j
    SET acknowledged_at = moment,
        expires_at = CASE WHEN j.delivery_status IS DISTINCT FROM 'pending' THEN moment + pgexport.retention_of(j) END
    FROM clock_timestamp() AS moment
    WHERE j.id = acknowledge.id AND j.status = 'done' AND j.sequence IS NOT NULL AND j.acknowledged_at IS NULL;
    IF FOUND THEN
        INSERT INTO pgexport.export_events (job_id, kind) VALUES (acknowledge.id, 'acknowledged');
    END IF;
    RETURN FOUND;
END $$;

-- Every feed has a row, so that an alert on it resolves rather than goes missing.
CREATE OR REPLACE FUNCTION pgexport.unacknowledged_files()
RETURNS TABLE (report text, oldest_seconds float8) LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT report, coalesce(extract(epoch FROM clock_timestamp() - min(finished_at)), 0)
    FROM (SELECT report, finished_at FROM pgexport.export_jobs
          WHERE status = 'done' AND sequence IS NOT NULL AND acknowledged_at IS NULL
          UNION ALL
          SELECT name, NULL FROM pgexport.export_reports WHERE mark_sql IS NOT NULL) AS files
    GROUP BY report
$$;
