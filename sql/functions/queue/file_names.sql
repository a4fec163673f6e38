CREATE OR REPLACE FUNCTION pgexport.file_extension(job pgexport.export_jobs)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE job.compression
        WHEN 'gzip' THEN job.format || '.gz'
        WHEN 'zstd' THEN job.format || '.zst'
        WHEN 'zip'  THEN 'zip'
        ELSE job.format
    END
$$;

-- Each claim writes under keys of its own, which hold nothing that a user chose.
CREATE OR REPLACE FUNCTION pgexport.attempt_key(job_id uuid, claim uuid, extension text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT job_id::text || '.' || claim::text || '.' || extension
$$;
