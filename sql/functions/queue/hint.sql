-- NOTIFY, unless the caller has turned it off: a transaction that has notified
-- cannot be prepared for a two-phase commit. Polling finds all that a hint tells.
CREATE OR REPLACE FUNCTION pgexport.hint(channel text, payload text DEFAULT '')
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF coalesce(nullif(current_setting('pgexport.notify', true), '')::boolean, true) THEN
        PERFORM pg_notify(channel, payload);
    END IF;
END $$;
