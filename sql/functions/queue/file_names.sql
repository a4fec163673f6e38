CREATE OR REPLACE FUNCTION pgexport.file_extension(job pgexport.export_jobs)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN job.has_members OR job.compression = 'zip' THEN 'zip'
        WHEN job.compression = 'gzip' THEN job.format || '.gz'
        WHEN job.compression = 'zstd' THEN job.format || '.zst'
        ELSE job.format
    END
$$;

-- Each claim writes under keys of its own, which hold nothing that a user chose.
CREATE OR REPLACE FUNCTION pgexport.attempt_key(job_id uuid, claim uuid, extension text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT job_id::text || '.' || claim::text || '.' || extension
$$;
