-- The wording that refusals share.

-- Quotes what a user sent, briefly and with control characters escaped.
CREATE OR REPLACE FUNCTION pgexport.shown(value anyelement)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN length(written) > 80 THEN left(written, 77) || '...' ELSE written END
    FROM coalesce(to_jsonb(value)::text, 'null') AS written
$$;

CREATE OR REPLACE FUNCTION pgexport.listed(names text[])
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_to_string(names[:40], ', ') || CASE WHEN cardinality(names) > 40 THEN ', ...' ELSE '' END
$$;

CREATE OR REPLACE FUNCTION pgexport.refuse_field(field text, problem text, state text DEFAULT '22023')
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT pgexport.refuse(field, field || ': ' || problem, state => state)
$$;

-- A column outside the report gets the same answer as one that does not exist.
CREATE OR REPLACE FUNCTION pgexport.refuse_unknown(field text, what text, name text, known text[])
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT pgexport.refuse_field(field,
        format('unknown %s %s; use one of: %s', what, pgexport.shown(name), pgexport.listed(known)))
$$;

CREATE OR REPLACE FUNCTION pgexport.refuse_value(target pgexport.target, value jsonb, expected text)
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT pgexport.refuse_field(target.field,
        format('%s cannot take %s; give %s', pgexport.shown(target.name), pgexport.shown(value), expected))
$$;

CREATE OR REPLACE FUNCTION pgexport.refuse_broken(report pgexport.export_reports, problem text)
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT pgexport.refuse('report', format('report %s is broken: %s', pgexport.shown(report.name), problem),
        'SELECT * FROM pgexport.check_reports() shows what to repair.', '55000')
$$;
