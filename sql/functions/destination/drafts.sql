-- The ledger of what is half written at destinations.

-- An attempt has one draft at a time, so the next member of a folder takes the last one's row.
CREATE OR REPLACE FUNCTION pgexport.note_draft(job_id uuid, claim uuid, destination text, url text, name text, handle text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO pgexport.drafts (claim, job_id, destination, url, name, handle) VALUES (claim, job_id, destination, url, name, handle)
    ON CONFLICT (claim) DO UPDATE SET name = excluded.name, handle = excluded.handle
$$;

CREATE OR REPLACE FUNCTION pgexport.forget_draft(claim uuid)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM pgexport.drafts f WHERE f.claim = forget_draft.claim
$$;

CREATE OR REPLACE FUNCTION pgexport.is_left_over(draft pgexport.drafts)
RETURNS boolean LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT NOT EXISTS (SELECT FROM pgexport.deliveries WHERE (job_id, claim) = (draft.job_id, draft.claim) AND due_at > now())
$$;

-- The drafts that no attempt holds, for up to n destinations. Each is offered again later,
-- less and less often, and is forgotten once it has been out of reach for a month.
CREATE OR REPLACE FUNCTION pgexport.claim_leftovers(busy text[], n integer, due_by timestamptz)
RETURNS SETOF jsonb LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    DELETE FROM pgexport.drafts WHERE claim = ANY (ARRAY(
        SELECT claim FROM pgexport.drafts WHERE noted_at < now() - interval '30 days' FOR UPDATE SKIP LOCKED));

    WITH due AS MATERIALIZED (
        SELECT f.claim, f.destination
        FROM pgexport.drafts f JOIN pgexport.export_destinations place ON (place.name, place.url) = (f.destination, f.url)
        WHERE f.due_at <= coalesce(due_by, now()) AND f.destination <> ALL (coalesce(busy, '{}')) AND pgexport.destination_is_open(place)
          AND pgexport.is_left_over(f)
        FOR UPDATE OF f SKIP LOCKED
    ), claimed AS (
        UPDATE pgexport.drafts SET due_at = clock_timestamp() + least(greatest(now() - noted_at, '5 seconds'), '1 hour')
        WHERE claim IN (SELECT claim FROM due WHERE destination IN (SELECT DISTINCT destination FROM due LIMIT n))
        RETURNING *
    )
    SELECT jsonb_build_object('destination', to_jsonb(place), 'drafts', jsonb_agg(c))
    FROM claimed c JOIN pgexport.export_destinations place ON place.name = c.destination
    GROUP BY place.name;
$$;
