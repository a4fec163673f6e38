-- Names and lists as people write them. These run for every job, so they are
-- single expressions without SET, which Postgres inlines.

-- Null if there is nothing but space.
CREATE OR REPLACE FUNCTION pgexport.trimmed(value text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT nullif(pg_catalog.btrim(value, E' \t\r\n\u00a0'), '')
$$;

-- Folds in ASCII, since a Turkish database would lower IN to ın.
CREATE OR REPLACE FUNCTION pgexport.keyword(value text)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT pg_catalog.lower(pgexport.trimmed(value) COLLATE pg_catalog."C") COLLATE pg_catalog."default"
$$;

-- Null for an empty object, and for the empty list that some languages write instead.
CREATE OR REPLACE FUNCTION pgexport.normal_object(field text, value jsonb, example text)
RETURNS jsonb LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value IN ('null', '{}', '[]') THEN
        RETURN NULL;
    ELSIF jsonb_typeof(value) <> 'object' THEN
        PERFORM pgexport.refuse_field(field, format('give a JSON object, such as %s, not the %s %s',
            example, jsonb_typeof(value), pgexport.shown(value)));
    END IF;
    RETURN value;
END $$;

-- Null for an empty list.
CREATE OR REPLACE FUNCTION pgexport.normal_list(field text, names text[])
RETURNS text[] LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    repeated text;
BEGIN
    IF cardinality(names) = 0 THEN
        RETURN NULL;
    ELSIF array_ndims(names) > 1 THEN
        PERFORM pgexport.refuse_field(field, 'give a flat list of names');
    ELSIF array_position(names, NULL) IS NOT NULL THEN
        PERFORM pgexport.refuse_field(field, 'give a list of names with no null in it');
    END IF;
    SELECT name INTO repeated FROM unnest(names) AS name GROUP BY name HAVING count(*) > 1 LIMIT 1;
    IF FOUND THEN
        PERFORM pgexport.refuse_field(field, format('%s is listed twice; list it once', pgexport.shown(repeated)));
    END IF;
    RETURN names[:];  -- a slice starts at 1
END $$;

CREATE OR REPLACE FUNCTION pgexport.normal_labels(labels jsonb)
RETURNS jsonb LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    label record;
BEGIN
    labels := pgexport.normal_object('labels', labels, '{"id": "Order number"}');
    SELECT * INTO label FROM jsonb_each(labels) WHERE jsonb_typeof(value) NOT IN ('string', 'null') LIMIT 1;
    IF FOUND THEN
        PERFORM pgexport.refuse_field('labels',
            format('the label of %s must be a string, not %s', pgexport.shown(label.key), pgexport.shown(label.value)));
    END IF;
    RETURN nullif(jsonb_strip_nulls(labels), '{}');
END $$;
