ALTER TABLE pgexport.export_reports ADD COLUMN column_formats jsonb;
ALTER TABLE pgexport.export_jobs ADD COLUMN column_formats jsonb;

ALTER TYPE pgexport.request_parts ADD ATTRIBUTE column_formats jsonb;  -- the job's, over the report's
