-- Metrics that come from the table.

-- Read at each scrape, so it touches no finished job that is in order.
CREATE OR REPLACE FUNCTION pgexport.queue_gauges()
RETURNS jsonb LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
    SELECT jsonb_build_object(
        'reports', ARRAY(
            SELECT jsonb_build_object('report', coalesce(q.report, r.name, ''),
                'queued', coalesce(waiting + scheduled, 0), 'running', coalesce(running, 0))
            FROM (SELECT coalesce(report, '') AS report, waiting, scheduled, running FROM pgexport.export_queue) q
            FULL JOIN pgexport.export_reports r ON r.name = q.report),
        'oldest_queued_seconds', (
            SELECT coalesce(extract(epoch FROM statement_timestamp() - min(greatest(run_at, created_at))), 0) FROM pgexport.export_jobs j
            WHERE status = 'queued' AND run_at <= statement_timestamp()
              AND NOT EXISTS (SELECT FROM pgexport.export_reports r WHERE r.name = j.report AND r.paused)
              AND (parts IS NULL OR NOT pgexport.has_paused_report(j))),
        'stale_jobs', (SELECT count(*) FROM pgexport.export_jobs WHERE status = 'running' AND lease_expires_at < now()),
        'overdue_files',
            (SELECT count(*) FROM pgexport.export_jobs WHERE status = 'done' AND expires_at < now() - interval '5 minutes')
            + (SELECT count(*) FROM pgexport.unneeded_files() WHERE noted_at < now() - interval '5 minutes'),
        'pending_notices', (SELECT count(*) FROM pgexport.notices),
        'deliveries', to_jsonb(pgexport.undelivered_files()),
        'feeds', ARRAY(SELECT to_jsonb(f) FROM pgexport.unacknowledged_files() AS f),
        'failing_schedules', (SELECT count(*) FROM pgexport.failing_schedules()),
        'held', to_jsonb(pgexport.held_back()),
        'paused', (SELECT paused FROM pgexport.export_settings))
$$;

-- Reads every finished job, so the daemon keeps the answer for a while.
CREATE OR REPLACE FUNCTION pgexport.history_gauges()
RETURNS TABLE (report text, status text, jobs bigint, stored_bytes bigint)
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET max_parallel_workers_per_gather = 0 AS $$
    SELECT coalesce(report, ''), status, count(*), coalesce(sum(bytes_done) FILTER (WHERE status = 'done'), 0)::bigint
    FROM pgexport.export_jobs
    WHERE status NOT IN ('queued', 'running')
    GROUP BY report, status
$$;
