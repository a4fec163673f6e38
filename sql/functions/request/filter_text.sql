-- contains and starts_with.

CREATE OR REPLACE FUNCTION pgexport.search_sql(target pgexport.target, operator text, value jsonb)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    max_length CONSTANT integer := 1000;  -- ILIKE folds its pattern again for every row
    sought text;
BEGIN
    IF target.kind NOT IN ('text', 'enum', 'uuid') THEN
        PERFORM pgexport.refuse_operator(target, 'eq, ne, gt, gte, lt, lte, in, not_in or is_null');
    END IF;
    target.kind := 'text';
    sought := pgexport.read_value(target, value);
    IF length(sought) > max_length THEN
        PERFORM pgexport.refuse_value(target, value, format('%s at most %s characters', operator, max_length));
    END IF;

    RETURN format('%s%s%s OPERATOR(pg_catalog.~~*) %L',
        target.expr,
        CASE WHEN target.compared_as <> 'text'::regtype THEN '::pg_catalog.text' END,
        ' COLLATE ' || pgexport.search_collation(target.collation_id, sought),
        CASE operator WHEN 'contains' THEN '%' ELSE '' END || regexp_replace(sought, '[\\%_]', '\\\&', 'g') || '%');
END $$;

-- ILIKE fails under a nondeterministic collation, and under "C" knows only
-- ASCII's letters. Otherwise null: the column's own keeps a trigram index usable.
CREATE OR REPLACE FUNCTION pgexport.search_collation(collation_id oid, sought text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    default_knows_unicode boolean := lower('Ü' COLLATE "default") = 'ü';
    is_ascii boolean := octet_length(sought) = length(sought);
    own record;
BEGIN
    SELECT collisdeterministic AS deterministic,
           CASE WHEN collprovider = 'd' THEN default_knows_unicode
                ELSE collname <> 'ucs_basic' AND coalesce(collctype, '') NOT IN ('C', 'POSIX') END AS knows_unicode
    INTO own FROM pg_collation WHERE oid = coalesce(nullif(collation_id, 0), '"default"'::regcollation);

    IF own.deterministic AND (own.knows_unicode OR is_ascii) THEN
        RETURN NULL;
    END IF;
    RETURN 'pg_catalog.' || (
        SELECT quote_ident(name)
        FROM unnest('{pg_c_utf8,C.utf8,und-x-icu,default}'::text[]) WITH ORDINALITY AS choice (name, n)
        WHERE name = 'default' OR NOT default_knows_unicode AND to_regcollation(quote_ident(name)) IS NOT NULL
        ORDER BY n LIMIT 1);
END $$;
