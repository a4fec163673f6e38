-- Several reports in one job, and a file in pieces.

ALTER TABLE pgexport.export_jobs
    ADD COLUMN parts jsonb,
    DROP CONSTRAINT report_or_query,
    ADD CONSTRAINT report_or_query CHECK (
        num_nonnulls(report, query, parts) = 1 OR (erased_at IS NOT NULL AND num_nonnulls(query, parts) = 0));
