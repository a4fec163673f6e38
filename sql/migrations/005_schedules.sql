-- Schedules that the application makes for its users.

ALTER TABLE pgexport.export_schedules
    ADD COLUMN by_application boolean NOT NULL DEFAULT false,  -- made by pgexport.schedule
    -- Null in the owner's schedules, which are not a tenant's to list or remove.
    ADD COLUMN tenant_id    text GENERATED ALWAYS AS (CASE WHEN by_application THEN job ->> 'tenant_id' END) STORED,
    ADD COLUMN requested_by text GENERATED ALWAYS AS (CASE WHEN by_application THEN nullif(job ->> 'requested_by', '') END) STORED;

CREATE INDEX export_schedules_listing ON pgexport.export_schedules (tenant_id, requested_by);
CREATE INDEX export_schedules_due ON pgexport.export_schedules (next_run_at) WHERE NOT paused;

-- A scheduled job's due time, as the clocks of its schedule's zone show it.
ALTER TABLE pgexport.export_jobs ADD COLUMN scheduled_for timestamp;

ALTER TABLE pgexport.stored_settings ADD COLUMN max_schedules_per_tenant integer DEFAULT 100 CHECK (max_schedules_per_tenant >= 0);
ALTER TABLE pgexport.stored_settings ALTER COLUMN max_schedules_per_tenant DROP DEFAULT;
