-- Links and notices go with their job. What is locked or uncommitted at that
-- moment is not waited for, but left to prune_delivery.
CREATE OR REPLACE FUNCTION pgexport.delete_links_and_notices()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ids uuid[] := ARRAY(SELECT id FROM deleted);
BEGIN
    DELETE FROM pgexport.links WHERE token_hash = ANY (ARRAY(
        SELECT token_hash FROM pgexport.links WHERE job_id = ANY (ids) FOR UPDATE SKIP LOCKED));
    DELETE FROM pgexport.notices WHERE id = ANY (ARRAY(
        SELECT id FROM pgexport.notices WHERE job_id = ANY (ids) FOR UPDATE SKIP LOCKED));
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER delete_links_and_notices AFTER DELETE ON pgexport.export_jobs
REFERENCING OLD TABLE AS deleted FOR EACH STATEMENT EXECUTE FUNCTION pgexport.delete_links_and_notices();

-- Removes links that were committed after their job was erased or deleted, and
-- day-old notices of a kind that no daemon sends any more. It reads every link,
-- so it is called rarely. It has nothing to do with destinations: the first release calls it so.
CREATE OR REPLACE FUNCTION pgexport.prune_delivery()
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ids uuid[];
BEGIN
    WITH strays AS (
        DELETE FROM pgexport.links WHERE token_hash = ANY (ARRAY(
            SELECT token_hash FROM pgexport.links l
            WHERE NOT EXISTS (SELECT FROM pgexport.export_jobs j WHERE j.id = l.job_id AND j.erased_at IS NULL)
            FOR UPDATE SKIP LOCKED))
        RETURNING job_id)
    SELECT array_agg(job_id) INTO ids FROM strays;
    DELETE FROM pgexport.export_events WHERE job_id = ANY (ids) AND kind IN ('link_made', 'downloaded') AND detail <> '{}';

    PERFORM pgexport.close_notice(id, 'notice_abandoned', 'no daemon sends this kind')
    FROM pgexport.notices n
    WHERE pgexport.notice_too_old(created_at)
      AND NOT EXISTS (SELECT FROM pgexport.senders(n.kind) WHERE alive_until > now())
    FOR UPDATE OF n SKIP LOCKED;
END $$;
