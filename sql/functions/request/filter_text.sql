-- Searching in text: contains, starts_with, ends_with and matches.

CREATE OR REPLACE FUNCTION pgexport.read_sought(target pgexport.target, operator text, value jsonb)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    max_length CONSTANT integer := 1000;  -- ILIKE folds its pattern again for every row
    sought text;
BEGIN
    target.kind := 'text';
    sought := pgexport.read_value(target, value);
    IF length(sought) > max_length THEN
        PERFORM pgexport.refuse_value(target, value, format('%s at most %s characters', operator, max_length));
    END IF;
    RETURN sought;
END $$;

-- For the operator searches, value lists alternatives such as {"contains": "a"}. Their
-- patterns come from a subquery, or the planner would try each on the column's statistics.
CREATE OR REPLACE FUNCTION pgexport.search_sql(target pgexport.target, operator text, value jsonb)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patterns text[] := ARRAY(
        SELECT CASE s.key WHEN 'starts_with' THEN '' ELSE '%' END
            || regexp_replace(pgexport.read_sought(target, s.key, s.value), '[\\%_]', '\\\&', 'g')
            || CASE s.key WHEN 'ends_with' THEN '' ELSE '%' END
        FROM jsonb_array_elements(CASE operator WHEN 'searches' THEN value ELSE jsonb_build_array(jsonb_build_object(operator, value)) END) AS item,
             jsonb_each(item) AS s);
BEGIN
    RETURN format('%s%s%s OPERATOR(pg_catalog.~~*) %s',
        target.expr,
        CASE WHEN target.compared_as <> 'text'::regtype THEN '::pg_catalog.text' END,
        ' COLLATE ' || pgexport.search_collation(target.collation_id, patterns[1]),
        CASE operator WHEN 'searches' THEN format('ANY (ARRAY(SELECT pg_catalog.unnest(%L::pg_catalog.text[])))', patterns)
                      ELSE quote_literal(patterns[1]) END);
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

-- A report's text_search_config with its schema, or null if there is none of that name.
CREATE OR REPLACE FUNCTION pgexport.find_search_config(name text)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%I.%I', nspname, cfgname)
    FROM pg_ts_config JOIN pg_namespace n ON n.oid = cfgnamespace
    WHERE ARRAY[name, pgexport.keyword(name)] && ARRAY[cfgname::text, format('%I.%I', nspname, cfgname)]
    ORDER BY nspname <> 'pg_catalog', nspname <> 'public', nspname LIMIT 1
$$;

-- An empty search box matches every row with a value, as with contains.
CREATE OR REPLACE FUNCTION pgexport.matches_sql(target pgexport.target, value jsonb)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    sought text := pgexport.trimmed(pgexport.read_sought(target, 'matches', value));
    config text := pgexport.find_search_config(coalesce(target.search_config, 'simple'));
BEGIN
    IF config IS NULL THEN
        PERFORM pgexport.refuse_field('report', 'it is broken: its text_search_config is gone', '55000');
    ELSIF sought IS NULL THEN
        RETURN pgexport.condition_sql(target, 'ne', 'null');
    END IF;
    BEGIN
        PERFORM websearch_to_tsquery('simple', sought);
    EXCEPTION WHEN internal_error THEN  -- its stack of operators is full
        PERFORM pgexport.refuse_value(target, value, 'matches fewer minus signs in a row');
    END;
    RETURN format('%s OPERATOR(pg_catalog.@@) pg_catalog.websearch_to_tsquery(%L::pg_catalog.regconfig, %L)', target.expr, config, sought);
END $$;
