-- Download links. Making one only inserts rows, so a caller's open transaction
-- neither blocks the job nor hides it from a claim.

CREATE OR REPLACE FUNCTION pgexport.download_url(
    id uuid, valid_for interval DEFAULT '30 minutes', issued_to text DEFAULT NULL)
RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF valid_for <= '0' THEN
        PERFORM pgexport.refuse('valid_for', format('valid_for is %s, but must be positive, such as ''30 minutes''', valid_for));
    END IF;
    IF length(issued_to) > 1000 THEN
        PERFORM pgexport.refuse('issued_to', 'issued_to is longer than 1000 characters');
    END IF;
    IF NOT EXISTS (SELECT FROM pgexport.export_jobs j WHERE j.id = download_url.id AND j.erased_at IS NULL) THEN
        PERFORM pgexport.refuse('id', format('job %L does not exist, or was erased', id));
    END IF;
    RETURN pgexport.make_link(id, coalesce(valid_for, '30 minutes'), issued_to);
END $$;

CREATE OR REPLACE FUNCTION pgexport.make_link(job_id uuid, valid_for interval, issued_to text)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- 244 bits from the server's strong random source, with no extension.
    token text := encode(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()), 'hex');
    hash bytea := sha256(convert_to(token, 'UTF8'));
BEGIN
    -- Tells find_link that a link is on its way. Nothing ever waits for this lock.
    PERFORM pg_try_advisory_xact_lock_shared(hashtext('pgexport'), hashtext('links'));

    INSERT INTO pgexport.links (token_hash, job_id, valid_for, issued_to)
    VALUES (hash, job_id, valid_for, issued_to);
    INSERT INTO pgexport.export_events (job_id, kind, detail)
    VALUES (job_id, 'link_made', jsonb_strip_nulls(jsonb_build_object(
        'link', pgexport.link_label(hash), 'issued_to', issued_to, 'valid_for', valid_for)));

    RETURN (SELECT rtrim(public_url, '/') FROM pgexport.export_settings) || '/download/' || token;
END $$;

-- Ties a download in the audit trail to the link that was used.
CREATE OR REPLACE FUNCTION pgexport.link_label(token_hash bytea)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT pg_catalog.encode(pg_catalog.substr(token_hash, 1, 6), 'hex')
$$;

-- A link's time starts when its job has ended. Subtracting cannot overflow,
-- whatever valid_for is.
CREATE OR REPLACE FUNCTION pgexport.link_timed_out(link pgexport.links, finished_at timestamptz)
RETURNS boolean LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT finished_at IS NOT NULL AND link.valid_for IS NOT NULL
       AND clock_timestamp() - greatest(link.created_at, finished_at) >= link.valid_for
$$;

-- What a token stands for: always one row.
--
-- An application may redirect its user a moment before it commits. So an
-- unknown token may_appear while any transaction that made a link is open.
CREATE OR REPLACE FUNCTION pgexport.find_link(
    token_hash bytea,
    OUT known boolean, OUT may_appear boolean, OUT lapsed boolean,
    OUT job_id text, OUT status text, OUT error_code text,
    OUT rows_done bigint, OUT rows_estimated bigint, OUT bytes_done bigint, OUT running_seconds float8,
    OUT file_name text, OUT file_key text, OUT file_sha256 text, OUT store_id text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link pgexport.links;
    job pgexport.export_jobs;
BEGIN
    may_appear := false;
    SELECT * INTO link FROM pgexport.links l WHERE l.token_hash = find_link.token_hash;
    IF NOT FOUND THEN
        may_appear := NOT pg_try_advisory_xact_lock(hashtext('pgexport'), hashtext('links'));
        -- Its transaction may have committed between the two statements above.
        SELECT * INTO link FROM pgexport.links l WHERE l.token_hash = find_link.token_hash;
    END IF;
    SELECT * INTO job FROM pgexport.export_jobs j WHERE j.id = link.job_id AND j.erased_at IS NULL;
    known := FOUND;

    -- The file's time is up at expires_at, even if the janitor is late.
    status := CASE WHEN job.status = 'done' AND job.expires_at <= clock_timestamp() THEN 'expired'
                   ELSE coalesce(job.status, '') END;
    lapsed := known AND ((link.retired AND job.status <> 'expired') OR pgexport.link_timed_out(link, job.finished_at));
    job_id := coalesce(job.id::text, '');
    error_code := CASE WHEN job.status = 'failed' THEN job.error_code ELSE '' END;
    rows_done := coalesce(job.rows_done, 0);
    -- The estimate for an end user's own condition draws on every tenant's statistics.
    IF job.rows_done > 0 OR job.tenant_id IS NULL OR num_nonnulls(job.filters, job.params) = 0 THEN
        rows_estimated := job.rows_estimated;
    END IF;
    bytes_done := coalesce(job.bytes_done, 0);
    running_seconds := coalesce(extract(epoch FROM job.heartbeat_at - job.started_at), 0);
    file_name := CASE WHEN known THEN pgexport.saved_name(job) ELSE '' END;
    file_key := coalesce(job.file_key, '');
    file_sha256 := coalesce(job.file_sha256, '');
    store_id := coalesce(job.store_id, '');
END $$;

-- False if the link is gone, or being erased. The lock makes an erase that
-- starts now wait for this event, and so scrub it.
CREATE OR REPLACE FUNCTION pgexport.record_download(token_hash bytea, byte_range text)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO pgexport.export_events (job_id, kind, detail)
    SELECT l.job_id, 'downloaded', jsonb_strip_nulls(jsonb_build_object(
        'link', pgexport.link_label(l.token_hash), 'issued_to', l.issued_to, 'range', nullif(byte_range, '')))
    FROM pgexport.links l
    WHERE l.token_hash = record_download.token_hash
    FOR KEY SHARE SKIP LOCKED;
    RETURN FOUND;
END $$;

-- A retry gives a job a new finished_at, which must not revive a link that had
-- timed out, or whose file has gone.
CREATE OR REPLACE FUNCTION pgexport.retire_links()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE pgexport.links l SET retired = true
    WHERE l.job_id = OLD.id AND NOT l.retired
      AND (OLD.status = 'done' OR pgexport.link_timed_out(l, OLD.finished_at));
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER retire_links AFTER UPDATE OF status ON pgexport.export_jobs
FOR EACH ROW WHEN (OLD.finished_at IS NOT NULL AND OLD.status <> NEW.status)
EXECUTE FUNCTION pgexport.retire_links();

-- Where the daemons that are up serve links.
CREATE OR REPLACE FUNCTION pgexport.link_servers()
RETURNS TABLE (address text, store_id text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT http_address, store_id FROM pgexport.daemons WHERE alive_until > now() AND http_address <> ''
$$;
