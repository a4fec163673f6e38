-- Conditions on timestamp and timestamptz columns. The column always stands
-- bare in a comparison, so that its index is usable.

CREATE OR REPLACE FUNCTION pgexport.span_sql(target pgexport.target, operator text, span tstzrange)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE operator
        WHEN 'gte' THEN pgexport.bound_sql(target, CASE WHEN lower_inc(span) THEN 'gte' ELSE 'gt' END, lower(span))
        WHEN 'lt'  THEN pgexport.bound_sql(target, CASE WHEN lower_inc(span) THEN 'lt' ELSE 'lte' END, lower(span))
        WHEN 'gt'  THEN pgexport.bound_sql(target, CASE WHEN upper_inc(span) THEN 'gt' ELSE 'gte' END, upper(span))
        WHEN 'lte' THEN pgexport.bound_sql(target, CASE WHEN upper_inc(span) THEN 'lte' ELSE 'lt' END, upper(span))
        WHEN 'eq'  THEN pgexport.span_sql(target, 'gte', span) || ' AND ' || pgexport.span_sql(target, 'lte', span)
    END;
END $$;

-- A multirange is searched by halves, where a chain of ORs would be read through for each row.
CREATE OR REPLACE FUNCTION pgexport.spans_sql(target pgexport.target, spans tstzmultirange)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF spans IS NULL THEN
        RETURN 'false';
    END IF;
    RETURN format('%s AND %s OPERATOR(pg_catalog.<@) %L::pg_catalog.tstzmultirange',
        pgexport.span_sql(target, 'eq', range_merge(spans)),
        CASE target.kind
            WHEN 'timestamptz' THEN target.expr
            ELSE format('(%s AT TIME ZONE %L)', target.expr, coalesce(target.source_zone, 'UTC'))
        END,
        spans);
END $$;

CREATE OR REPLACE FUNCTION pgexport.bound_sql(target pgexport.target, operator text, instant timestamptz)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    day CONSTANT interval := '24 hours';
    zone text := coalesce(target.source_zone, 'UTC');
    wall timestamp := instant AT TIME ZONE zone;
    slack interval := CASE WHEN operator IN ('gt', 'gte') THEN -day ELSE day END;
    loose text;
    certain text;
BEGIN
    IF target.kind = 'timestamptz' THEN
        RETURN pgexport.comparison_sql(target, operator, instant::text);
    ELSIF (instant - day) AT TIME ZONE zone = wall - day AND (instant + day) AT TIME ZONE zone = wall + day THEN
        RETURN pgexport.comparison_sql(target, operator, wall::text);
    END IF;

    -- Near a clock change, wall times and instants are not in one order. A
    -- loose bound serves the index, and within a day of it the exported value
    -- decides. Further off, AT TIME ZONE could overflow.
    loose := pgexport.comparison_sql(target, operator, (wall + slack)::text);
    certain := pgexport.comparison_sql(target, operator, (wall - slack)::text);
    target.expr := format('(%s AT TIME ZONE %L)', target.expr, zone);
    RETURN format('%s AND (%s OR %s)', loose, certain, pgexport.comparison_sql(target, operator, instant::text));
END $$;
