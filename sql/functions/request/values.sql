-- Reads a request's values. None is ever part of a statement that runs here,
-- and Postgres gets no chance to guess, round or cut.

-- Passes text through a type's input and output functions. array_in finds them
-- by oid, so this needs neither dynamic SQL nor USAGE on the type's schema.
CREATE OR REPLACE FUNCTION pgexport.reprinted(written text, type oid, typmod integer DEFAULT -1)
RETURNS text LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (array_out(array_in(ARRAY[written]::text::cstring, type, typmod))::text::text[])[1];
EXCEPTION WHEN OTHERS THEN  -- extensions report bad input under all kinds of codes
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION pgexport.enum_labels(type oid)
RETURNS text[] LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = type ORDER BY enumsortorder)
$$;

CREATE OR REPLACE FUNCTION pgexport.expected_value(target pgexport.target)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE target.kind
        WHEN 'text'     THEN 'a string'
        WHEN 'integer'  THEN 'a number, such as 42'
        WHEN 'numeric'  THEN 'a number, such as 1234.50'
        WHEN 'float'    THEN format('a number that the type %s holds without rounding, such as 1234.5',
                                    target.compared_as::regtype)
        WHEN 'boolean'  THEN 'true or false'
        WHEN 'enum'     THEN 'one of: ' || pgexport.listed(pgexport.enum_labels(target.compared_as))
        WHEN 'uuid'     THEN 'a UUID, such as 550e8400-e29b-41d4-a716-446655440000'
        WHEN 'date'     THEN 'an ISO 8601 date with no time, such as 2024-03-31'
        WHEN 'time'     THEN 'a time of day, such as 09:30 or 21:30:15'
        WHEN 'timetz'   THEN 'a time of day with its offset, such as 09:30+02:00'
        WHEN 'interval' THEN 'a duration, such as "90 minutes", 01:30:00 or PT1H30M'
        WHEN 'array'    THEN 'a list, such as ["a", "b"]'
        WHEN 'opaque'   THEN 'null, or leave it out'
        ELSE format('a valid %s', target.compared_as::regtype)
    END
$$;

-- Returns a value as input for the target's compared_as, or raises. A number
-- for an integer may have a fraction or be out of range: see fits_integer.
CREATE OR REPLACE FUNCTION pgexport.read_value(target pgexport.target, value jsonb)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    clock CONSTANT text := '^[0-9]{1,2}:[0-5][0-9](:[0-5][0-9](\.[0-9]{1,6}0*)?)?';
    written text := CASE WHEN jsonb_typeof(value) IN ('string', 'number', 'boolean') THEN value #>> '{}' END;
    bare text := pgexport.trimmed(written);
    result text;
BEGIN
    CASE target.kind
    WHEN 'text' THEN
        result := written;
    WHEN 'integer', 'numeric', 'float' THEN
        IF jsonb_typeof(value) = 'number' THEN
            result := bare;
        ELSIF length(bare) <= 1000 AND bare ~ '^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?$'
              OR target.kind <> 'integer' AND bare ~* '^(nan|[+-]?infinity)$' THEN
            result := bare;
        END IF;
        IF target.kind = 'float'
           AND pgexport.reprinted(result, target.compared_as)::numeric IS DISTINCT FROM result::numeric THEN
            result := NULL;
        END IF;
    WHEN 'timestamptz' THEN
        result := pgexport.read_instant(target, value);
    WHEN 'timestamp' THEN
        result := pgexport.read_instant(target, value) AT TIME ZONE coalesce(target.source_zone, 'UTC');
    WHEN 'enum' THEN
        SELECT written INTO result FROM pg_enum WHERE enumtypid = target.compared_as AND enumlabel = written;
    WHEN 'jsonb' THEN
        result := value::text;
    WHEN 'array' THEN
        result := pgexport.read_array(target, value);
    ELSE
        IF (CASE target.kind
            WHEN 'date'     THEN bare ~ '^[0-9]{4}-[0-9]{2}-[0-9]{2}$'
            WHEN 'time'     THEN bare ~ (clock || '$')
            WHEN 'timetz'   THEN bare ~* (clock || '(Z|[+-][0-9]{2}(:?[0-9]{2})?)$')
            -- A number with no unit would be taken for seconds, and part of a year rounded to months.
            WHEN 'interval' THEN bare ~* '[a-z]$|:[0-9.]+$' AND bare !~* '\.[0-9]{6}0*[1-9]|\.0*[1-9][0-9]* *(y|dec|c|mil(?!li))'
            ELSE target.kind <> 'opaque'
        END) THEN
            result := pgexport.reprinted(CASE WHEN target.compared_as = 'bytea'::regtype THEN written ELSE bare END,
                                         target.compared_as);
        END IF;
    END CASE;

    IF result IS NULL THEN
        PERFORM pgexport.refuse_value(target, value, pgexport.expected_value(target));
    END IF;
    RETURN result;
END $$;

-- One expression without SET, so that it is inlined for each value of a long list.
CREATE OR REPLACE FUNCTION pgexport.fits_integer(number numeric, type oid)
RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT number = pg_catalog.trunc(number) AND CASE type
        WHEN 'pg_catalog.int2'::pg_catalog.regtype THEN number BETWEEN -32768 AND 32767
        WHEN 'pg_catalog.int4'::pg_catalog.regtype THEN number BETWEEN -2147483648 AND 2147483647
        ELSE number BETWEEN -9223372036854775808 AND 9223372036854775807
    END
$$;

-- Like read_value, for a value that must become one of the target's own: an
-- argument, an array's element or a tenant.
CREATE OR REPLACE FUNCTION pgexport.read_stored_value(target pgexport.target, value jsonb)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    result text := pgexport.read_value(target, value);
    stored text;
BEGIN
    IF target.kind = 'integer' THEN
        IF NOT pgexport.fits_integer(result::numeric, target.compared_as) THEN
            PERFORM pgexport.refuse_value(target, value,
                format('a whole number in the range of %s', target.base_type::regtype));
        END IF;
        result := result::numeric::bigint;
    END IF;

    IF target.kind <> 'array' AND (target.typmod <> -1 OR target.base_type <> target.compared_as) THEN
        stored := pgexport.reprinted(result, target.base_type, target.typmod);
        IF (CASE
            WHEN target.base_type = 'money'::regtype THEN stored::money::numeric = result::numeric
            WHEN target.base_type = 'bpchar'::regtype THEN stored::bpchar = result::bpchar
            WHEN target.base_type = 'cidr'::regtype THEN stored::inet = result::inet
            WHEN target.kind = 'numeric' THEN stored::numeric = result::numeric
            ELSE stored = result
        END) IS NOT TRUE THEN
            PERFORM pgexport.refuse_value(target, value,
                format('a value that fits %s', format_type(target.base_type, target.typmod)));
        END IF;
    END IF;
    RETURN result;
END $$;

-- Null unless the value is a list.
CREATE OR REPLACE FUNCTION pgexport.read_array(target pgexport.target, value jsonb)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    element pgexport.target :=
        pgexport.make_target(target.field, target.name, target.element_type, target.zone, NULL);
BEGIN
    IF jsonb_typeof(value) <> 'array' THEN
        RETURN NULL;
    END IF;
    element.typmod := greatest(element.typmod, target.typmod);
    RETURN ARRAY(SELECT CASE WHEN item <> 'null' THEN pgexport.read_stored_value(element, item) END
                 FROM jsonb_array_elements(value) AS item)::text;
END $$;
