-- What follows from a change of status, whichever transition made it.

CREATE OR REPLACE FUNCTION pgexport.before_status_change()
RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NEW.status <> 'running' THEN
        NEW.claim := NULL;
        NEW.lease_expires_at := NULL;
        NEW.backend_pids := NULL;
        NEW.snapshot_at := NULL;
        NEW.pace := NULL;
    END IF;
    IF NEW.status <> 'done' THEN
        NEW.file_location := NULL;
        NEW.file_sha256 := NULL;
        NEW.file_key := NULL;
    END IF;
    IF NEW.status IN ('queued', 'running') THEN
        NEW.finished_at := NULL;
        NEW.spent := NULL;
    ELSE
        NEW.finished_at := coalesce(NEW.finished_at, clock_timestamp());
        NEW.checkpoint := NULL;
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER before_status_change BEFORE UPDATE OF status ON pgexport.export_jobs
FOR EACH ROW WHEN (OLD.status <> NEW.status) EXECUTE FUNCTION pgexport.before_status_change();

CREATE OR REPLACE FUNCTION pgexport.after_status_change()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF OLD.file_key IS NOT NULL THEN
        INSERT INTO pgexport.loose_files (key, store_id, job_id) VALUES (OLD.file_key, OLD.store_id, OLD.id)
        ON CONFLICT DO NOTHING;
    END IF;

    CASE NEW.status
    WHEN 'queued' THEN
        PERFORM pgexport.hint('export_jobs');
    WHEN 'running' THEN
        INSERT INTO pgexport.export_events (job_id, kind, detail)
        VALUES (NEW.id, 'started', jsonb_build_object('attempt', NEW.attempts, 'worker', NEW.worker,
                'lane', CASE WHEN NEW.in_small_lane THEN 'small' ELSE 'regular' END));
    WHEN 'expired' THEN
        INSERT INTO pgexport.export_events (job_id, kind) VALUES (NEW.id, 'expired');
    ELSE
        INSERT INTO pgexport.export_events (job_id, kind, detail)
        VALUES (NEW.id, 'finished', jsonb_strip_nulls(jsonb_build_object('status', NEW.status, 'error_code', NEW.error_code))
                                    || coalesce(NEW.spent, '{}'));
        PERFORM pgexport.hint('export_jobs_finished', NEW.id::text);
    END CASE;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER after_status_change AFTER UPDATE OF status ON pgexport.export_jobs
FOR EACH ROW WHEN (OLD.status <> NEW.status) EXECUTE FUNCTION pgexport.after_status_change();

-- A DBA who deletes a job expects its file and its events to go with it.
CREATE OR REPLACE FUNCTION pgexport.after_jobs_delete()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    INSERT INTO pgexport.loose_files (key, store_id, job_id)
    SELECT file_key, store_id, id FROM deleted WHERE file_key IS NOT NULL
    ON CONFLICT DO NOTHING;
    DELETE FROM pgexport.export_events WHERE job_id = ANY (ARRAY(SELECT id FROM deleted));
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER after_delete AFTER DELETE ON pgexport.export_jobs
REFERENCING OLD TABLE AS deleted
FOR EACH STATEMENT EXECUTE FUNCTION pgexport.after_jobs_delete();
