-- Sources, read from the catalog by query. A cast to regclass would need USAGE
-- on the source's schema, which the owner of pgexport may not have.

-- Returns a null name if the source is gone, or no longer one function.
CREATE OR REPLACE FUNCTION pgexport.find_source(stored_name text)
RETURNS pgexport.source LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    path name[] := parse_ident(stored_name, strict => false);
    has_signature boolean := right(stored_name, 1) = ')';
    source pgexport.source;
    described oid;
    routines oid[];
    routine pg_proc;
BEGIN
    SELECT c.oid INTO source.relation
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = path[1] AND c.relname = path[2] AND c.relkind IN ('r', 'p', 'f', 'v', 'm') AND NOT has_signature;
    described := source.relation;

    IF source.relation IS NULL THEN
        routines := ARRAY(
            SELECT p.oid FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
            WHERE n.nspname = path[1] AND p.proname = path[2] AND p.proretset
              AND (NOT has_signature OR (pg_identify_object(p.tableoid, p.oid, 0)).identity = stored_name));
        IF cardinality(routines) <> 1 THEN
            RETURN source;
        END IF;
        SELECT * INTO routine FROM pg_proc WHERE oid = routines[1];
        source.routine := routine.oid;
        SELECT nullif(typrelid, 0) INTO described FROM pg_type WHERE oid = (pgexport.base_type(routine.prorettype)).base;
    END IF;
    source.name := format('%I.%I', path[1], path[2]);

    IF described IS NOT NULL THEN
        SELECT array_agg(attname), array_agg(atttypid), array_agg(attcollation)
        INTO source.columns, source.types, source.collations
        FROM (SELECT attname, atttypid, attcollation FROM pg_attribute
              WHERE attrelid = described AND attnum > 0 AND NOT attisdropped ORDER BY attnum) AS a;
    ELSE
        SELECT array_agg(coalesce(nullif(name, ''), routine.proname) ORDER BY n),
               array_agg(t.oid ORDER BY n), array_agg(t.typcollation ORDER BY n)
        INTO source.columns, source.types, source.collations
        FROM (SELECT name, type, n
              FROM unnest(routine.proargnames, routine.proallargtypes, routine.proargmodes)
                   WITH ORDINALITY AS a (name, type, mode, n)
              WHERE mode IN ('o', 'b', 't')
              UNION ALL
              SELECT NULL, routine.prorettype, 0
              WHERE (routine.proargmodes && '{o,b,t}') IS NOT TRUE) AS results
        JOIN pg_type t ON t.oid = results.type
        HAVING bool_and(t.typtype <> 'p');
    END IF;
    RETURN source;
END $$;

CREATE OR REPLACE FUNCTION pgexport.source_arguments(source pgexport.source)
RETURNS TABLE (name text, type oid, required boolean, is_variadic boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT nullif(a.name, ''), a.type, row_number() OVER (ORDER BY n) <= p.pronargs - p.pronargdefaults, a.mode = 'v'
    FROM pg_proc p,
         unnest(p.proargnames, coalesce(p.proallargtypes, p.proargtypes::oid[]), p.proargmodes)
         WITH ORDINALITY AS a (name, type, mode, n)
    WHERE p.oid = source.routine AND coalesce(a.mode, 'i') IN ('i', 'b', 'v')
    ORDER BY n;
END $$;

-- Raises for a column that the report names and its source has lost. The
-- message may reach an end user, so it names only a column open to them.
CREATE OR REPLACE FUNCTION pgexport.column_position(report pgexport.export_reports, source pgexport.source, name text)
RETURNS integer LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    n integer := array_position(source.columns, name);
BEGIN
    IF n IS NULL THEN
        PERFORM pgexport.refuse_broken(report, CASE
            WHEN name = ANY (report.allowed_columns || report.filter_columns)
            THEN format('its column %s is gone', pgexport.shown(name))
            ELSE 'a column that it needs is gone'
        END);
    END IF;
    RETURN n;
END $$;
