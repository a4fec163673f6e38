-- What a daemon cannot reach, and which jobs were on one that died.

ALTER TABLE pgexport.daemons
    ADD COLUMN cannot_reach text[] NOT NULL DEFAULT '{}' CHECK (cannot_reach <@ '{source,store,database}'),
    ADD COLUMN outage text;

-- The last worker that fell silent while it ran the job, which makes the job a suspect.
ALTER TABLE pgexport.export_jobs ADD COLUMN lost_on text;
CREATE INDEX export_jobs_suspects ON pgexport.export_jobs (lost_on) WHERE lost_on IS NOT NULL;

-- It is delete_links_and_notices now.
DROP TRIGGER IF EXISTS delete_delivery ON pgexport.export_jobs;
