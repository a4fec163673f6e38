-- A daemon's attempt at a delivery. Every call after the claim names it, and changes
-- nothing once another daemon has taken over.

-- A feed's files go in sequence, and a file never replaces a later one of its name.
CREATE OR REPLACE FUNCTION pgexport.delivery_must_wait(delivery pgexport.deliveries, job pgexport.export_jobs)
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pgexport.export_jobs
        WHERE (destination, report, coalesce(tenant_id, '')) = (job.destination, job.report, coalesce(job.tenant_id, ''))
          AND sequence < job.sequence
          AND status = 'done' AND (delivery_status = 'pending' OR (delivery_status = 'failed' AND acknowledged_at IS NULL))
    ) OR EXISTS (
        SELECT FROM pgexport.deliveries
        WHERE (destination, hashtext(path), path) = (delivery.destination, hashtext(delivery.path), delivery.path)
          AND finished_at < delivery.finished_at);
END $$;

-- Leases up to n deliveries that are due by the given time, or else by now: one for each
-- destination that the daemon is not busy with, and first tries before repeats.
CREATE OR REPLACE FUNCTION pgexport.claim_deliveries(own_store_id text, busy text[], n integer, lease interval, due_by timestamptz)
RETURNS SETOF jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH open AS MATERIALIZED (
        SELECT destination
        FROM (SELECT DISTINCT destination FROM pgexport.deliveries WHERE due_at <= coalesce(due_by, now())) AS owed
        LEFT JOIN pgexport.export_destinations place ON place.name = destination
        WHERE destination <> ALL (coalesce(busy, '{}')) AND pgexport.destination_is_open(place)
    ), due AS MATERIALIZED (
        SELECT next.job_id FROM open, LATERAL (
            SELECT d.* FROM pgexport.deliveries d
            WHERE d.destination = open.destination AND d.due_at <= coalesce(due_by, now())
              AND (SELECT j.store_id = own_store_id AND NOT pgexport.delivery_must_wait(d, j)
                   FROM pgexport.export_jobs j WHERE j.id = d.job_id)
            ORDER BY d.due_at LIMIT 1
            FOR UPDATE SKIP LOCKED) AS next
        ORDER BY next.failing_since IS NOT NULL, next.due_at LIMIT n
    ), claimed AS (
        UPDATE pgexport.deliveries SET claim = gen_random_uuid(), due_at = clock_timestamp() + lease, attempts = attempts + 1
        WHERE job_id = ANY (ARRAY(TABLE due))
        RETURNING *
    )
    SELECT jsonb_build_object(
        'job_id', j.id, 'claim', c.claim, 'attempt', c.attempts,
        'destination', coalesce(to_jsonb(place), jsonb_build_object('name', c.destination)),
        'problem', pgexport.destination_problem(j, place),
        'path', c.path, 'extension', pgexport.file_extension(j), 'has_members', j.has_members,
        'file_key', j.file_key, 'sha256', j.file_sha256, 'bytes', j.bytes_done,
        'rivals', ARRAY(SELECT to_jsonb(f) FROM pgexport.drafts f
                        WHERE f.url = place.url AND starts_with(f.name, c.path) AND pgexport.is_left_over(f)))
    FROM claimed c JOIN pgexport.export_jobs j ON j.id = c.job_id
    LEFT JOIN pgexport.export_destinations place ON place.name = c.destination
$$;

-- False if the lease has run out or the delivery was cancelled.
CREATE OR REPLACE FUNCTION pgexport.renew_delivery(job_id uuid, claim uuid, lease interval)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE pgexport.deliveries d SET due_at = clock_timestamp() + lease
    WHERE (d.job_id, d.claim) = (renew_delivery.job_id, renew_delivery.claim) AND d.due_at > clock_timestamp();
    RETURN FOUND;
END $$;

-- A delivery with its job locked, or a null row if the claim is over.
CREATE OR REPLACE FUNCTION pgexport.held_delivery(job_id uuid, claim uuid)
RETURNS pgexport.deliveries LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT FROM pgexport.export_jobs WHERE id = held_delivery.job_id FOR NO KEY UPDATE;
    SELECT * FROM pgexport.deliveries d WHERE (d.job_id, d.claim) = (held_delivery.job_id, held_delivery.claim) FOR UPDATE;
$$;

CREATE OR REPLACE FUNCTION pgexport.finish_delivery(job_id uuid, claim uuid, name text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    delivery pgexport.deliveries := pgexport.held_delivery(job_id, claim);
BEGIN
    PERFORM pgexport.forget_draft(claim);
    IF delivery.job_id IS NOT NULL THEN
        PERFORM pgexport.close_delivery(delivery, name, NULL);
    END IF;
END $$;

-- Puts a delivery off for 1, 2, 4 ... seconds, up to 15 minutes. True if instead it has
-- failed for three days, and is given up.
CREATE OR REPLACE FUNCTION pgexport.fail_delivery(job_id uuid, claim uuid, error text)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    delivery pgexport.deliveries := pgexport.held_delivery(job_id, claim);
BEGIN
    IF delivery.failing_since < now() - interval '3 days' THEN
        PERFORM pgexport.close_delivery(delivery, NULL, error);
        RETURN true;
    END IF;
    UPDATE pgexport.deliveries d
    SET claim = NULL, failing_since = coalesce(d.failing_since, now()),
        due_at = clock_timestamp() + least(2 ^ least(d.attempts - 1, 10), 900) * interval '1 second'
    WHERE d.job_id = delivery.job_id;
    UPDATE pgexport.export_jobs SET delivery_error = fail_delivery.error WHERE id = delivery.job_id;
    RETURN false;
END $$;

-- For a daemon that is stopping.
CREATE OR REPLACE FUNCTION pgexport.release_delivery(job_id uuid, claim uuid)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE pgexport.deliveries d SET claim = NULL, due_at = clock_timestamp(), attempts = d.attempts - 1
    WHERE (d.job_id, d.claim) = (release_delivery.job_id, release_delivery.claim)
$$;
