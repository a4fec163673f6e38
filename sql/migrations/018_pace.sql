-- What exports may take of the source, and where their time goes.

ALTER TABLE pgexport.stored_settings
    ADD COLUMN pace           boolean NOT NULL DEFAULT true,
    ADD COLUMN slow_when      text CHECK (btrim(slow_when) <> ''),
    ADD COLUMN max_query_cost double precision CHECK (max_query_cost > 0 AND max_query_cost < 'infinity');

ALTER TABLE pgexport.export_reports
    ADD COLUMN max_query_cost double precision CHECK (max_query_cost > 0 AND max_query_cost < 'infinity');

-- Both come with an attempt's heartbeats.
ALTER TABLE pgexport.export_jobs
    ADD COLUMN pace  real,
    ADD COLUMN spent jsonb;
