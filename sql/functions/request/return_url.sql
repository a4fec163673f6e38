-- Pages link to it, so no other scheme will do: a browser would run javascript:.
CREATE OR REPLACE FUNCTION pgexport.normal_return_url(written text)
RETURNS text LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    url text := pgexport.trimmed(written);
BEGIN
    IF octet_length(url) > 8000 THEN
        PERFORM pgexport.refuse_field('return_url', 'give at most 8000 bytes');
    ELSIF url COLLATE "C" !~* '^https?://[^/\\?#[:space:][:cntrl:]]+([/?#][^[:cntrl:]]*)?$' THEN
        PERFORM pgexport.refuse_field('return_url',
            format('give a whole http or https address, such as https://shop.example/orders, not %s', pgexport.shown(url)));
    END IF;
    RETURN url;
END $$;
