-- A daemon's row lasts as long as a lease, unless it is announced again.
CREATE OR REPLACE FUNCTION pgexport.announce_daemon(daemon jsonb, lease interval)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO pgexport.daemons (
        name, version, alive_until, workers, listening, storage, store_id, http_address, sends_webhooks, sends_mail, abilities)
    SELECT name, version, now() + lease, workers, listening, storage, store_id, http_address, sends_webhooks, sends_mail,
           coalesce(abilities, '{source}')
    FROM jsonb_populate_record(NULL::pgexport.daemons, daemon)
    ON CONFLICT (name) DO UPDATE
    SET seen_at = now(), alive_until = excluded.alive_until, listening = excluded.listening, abilities = excluded.abilities
$$;

-- The row stays, so that notices are still recorded while no daemon is up.
CREATE OR REPLACE FUNCTION pgexport.retire_daemon(daemon_name text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE pgexport.daemons SET alive_until = now() WHERE name = daemon_name
$$;
