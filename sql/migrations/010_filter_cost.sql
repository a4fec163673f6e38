ALTER TABLE pgexport.stored_settings ADD COLUMN max_filter_cost integer CHECK (max_filter_cost > 0);

-- An upgrade must not refuse what was accepted before. So where the settings were
-- still the defaults, those are stored, with no max_filter_cost.
INSERT INTO pgexport.stored_settings (
    paused, public_url, max_running, max_running_per_tenant, max_queued_per_tenant, max_jobs_per_minute, small_rows,
    yield_after, retry_backoff, max_duration, retention, history, max_schedules_per_tenant)
SELECT false, 'http://localhost:8080', 8, 2, 1000, 10, 10000, '5 seconds', '5 seconds', '1 hour', '48 hours', '90 days', 100
WHERE to_regprocedure('pgexport.schema_version()') IS NOT NULL AND NOT EXISTS (SELECT FROM pgexport.stored_settings);
