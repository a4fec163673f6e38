-- What a job needs of a daemon, and what each daemon can do.

ALTER TABLE pgexport.export_jobs ADD COLUMN features text[] NOT NULL DEFAULT '{}';
ALTER TABLE pgexport.daemons ADD COLUMN abilities text[] NOT NULL DEFAULT '{source}';

-- The jobs of one report with the same features form a line, which a claim can
-- pass over in one step. Jobs with no report stand in line as ''.
CREATE TYPE pgexport.line AS (report text, features text[]);

DROP INDEX pgexport.export_jobs_queue, pgexport.export_jobs_small, pgexport.export_jobs_unsized;
CREATE INDEX export_jobs_queue ON pgexport.export_jobs
    (coalesce(report, ''), features, priority DESC, (coalesce(tenant_id, '') COLLATE "C"), run_at, queue_order)
    WHERE status = 'queued';
CREATE INDEX export_jobs_small ON pgexport.export_jobs
    (coalesce(report, ''), features, priority DESC, (coalesce(tenant_id, '') COLLATE "C"), run_at, queue_order)
    WHERE status = 'queued' AND lane = 'small';
CREATE INDEX export_jobs_unsized ON pgexport.export_jobs
    (coalesce(report, ''), features, priority DESC, (coalesce(tenant_id, '') COLLATE "C"), run_at DESC, queue_order DESC)
    WHERE status = 'queued' AND lane = 'unsized';
