-- What the catalog says about a type, and so how its values are read and compared.

-- The type under any domains. A cast to a domain could round or cut, and would
-- run its constraints as the owner of pgexport.
CREATE OR REPLACE FUNCTION pgexport.base_type(type oid, OUT base oid, OUT typmod integer)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    under record;
BEGIN
    base := type;
    typmod := -1;
    LOOP
        SELECT typbasetype, typtypmod INTO under FROM pg_type WHERE oid = base AND typtype = 'd';
        EXIT WHEN NOT FOUND;
        base := under.typbasetype;
        typmod := under.typtypmod;
    END LOOP;
END $$;

-- The catalog's own name. Unlike SQL's "character" and "bit", it implies no length.
CREATE OR REPLACE FUNCTION pgexport.type_name(type oid)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT format('%s.%I', typnamespace::regnamespace, typname) FROM pg_type WHERE oid = type);
END $$;

-- The schema of the type's own < and =, or null if it has none. Left to the
-- search path, citext would be compared as text.
CREATE OR REPLACE FUNCTION pgexport.operator_schema(type oid)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT c.opcnamespace::regnamespace FROM pg_opclass c JOIN pg_am m ON m.oid = c.opcmethod
            WHERE c.opcintype = type AND c.opcdefault AND m.amname = 'btree');
END $$;

CREATE OR REPLACE FUNCTION pgexport.is_sortable(type oid)
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    base oid := (pgexport.base_type(type)).base;
    t record;
BEGIN
    SELECT typtype, typelem, typrelid, typsubscript = 'array_subscript_handler'::regproc AND typlen = -1 AS is_array
    INTO t FROM pg_type WHERE oid = base;
    IF t.typtype IN ('e', 'r', 'm') OR pgexport.operator_schema(base) IS NOT NULL THEN
        RETURN true;
    ELSIF t.is_array THEN
        RETURN pgexport.is_sortable(t.typelem);
    ELSIF t.typtype = 'c' THEN
        RETURN (SELECT coalesce(bool_and(pgexport.is_sortable(atttypid)), true) FROM pg_attribute
                WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped);
    END IF;
    -- varchar, for one, sorts as the type that it is stored like.
    RETURN EXISTS (SELECT FROM pg_cast
                   WHERE castsource = base AND castmethod = 'b' AND castcontext = 'i'
                     AND pgexport.operator_schema(casttarget) IS NOT NULL);
END $$;

CREATE OR REPLACE FUNCTION pgexport.make_target(field text, name text, type oid, zone text, source_zone text)
RETURNS pgexport.target LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target pgexport.target;
    element pgexport.target;
    unwrapped record := pgexport.base_type(type);
    t record;
BEGIN
    target.field := field;
    target.name := name;
    target.zone := zone;
    target.source_zone := source_zone;
    target.base_type := unwrapped.base;
    target.typmod := unwrapped.typmod;
    target.operators := 'pg_catalog';

    -- These have no comparisons of their own, or input that would cut, round or wrap.
    target.compared_as := CASE target.base_type::regtype
        WHEN 'varchar'::regtype THEN 'text'::regtype
        WHEN 'name'::regtype    THEN 'text'
        WHEN '"char"'::regtype  THEN 'text'
        WHEN 'money'::regtype   THEN 'numeric'
        WHEN 'oid'::regtype     THEN 'bigint'
        WHEN 'json'::regtype    THEN 'jsonb'
        WHEN 'cidr'::regtype    THEN 'inet'
        ELSE target.base_type::regtype
    END;
    target.kind := CASE
        WHEN target.compared_as = ANY ('{text,bpchar}'::regtype[]) THEN 'text'
        WHEN target.compared_as = ANY ('{int2,int4,int8}'::regtype[]) THEN 'integer'
        WHEN target.compared_as = ANY ('{float4,float8}'::regtype[]) THEN 'float'
        WHEN target.compared_as = 'timestamptz'::regtype THEN 'timestamptz'
        WHEN target.compared_as = 'timestamp'::regtype THEN 'timestamp'
        WHEN target.compared_as = 'timetz'::regtype THEN 'timetz'
        WHEN target.compared_as = 'time'::regtype THEN 'time'
        WHEN target.compared_as = ANY ('{numeric,boolean,date,interval,uuid,jsonb}'::regtype[])
            THEN target.compared_as::regtype::text
    END;

    IF target.kind IS NULL THEN
        SELECT typtype, typcategory, typelem, typdelim INTO t FROM pg_type WHERE oid = target.compared_as;
        IF t.typtype = 'e' THEN
            target.kind := 'enum';
        ELSIF EXISTS (SELECT FROM pg_type WHERE oid = t.typelem AND typarray = target.compared_as) THEN
            element := pgexport.make_target(field, name, t.typelem, zone, NULL);
            target.element_type := t.typelem;
            target.kind := CASE WHEN element.kind IN ('opaque', 'array') THEN 'opaque' ELSE 'array' END;
            IF target.kind = 'array' THEN
                SELECT typarray INTO target.compared_as FROM pg_type WHERE oid = element.compared_as;
            END IF;
        ELSE
            -- Ranges and composites are opaque, since their input would guess
            -- at dates and run the constraints of domains inside them.
            target.operators := pgexport.operator_schema(target.compared_as);
            target.kind := CASE
                WHEN target.operators IS NULL OR t.typtype <> 'b' OR t.typdelim <> ',' THEN 'opaque'
                WHEN t.typcategory = 'S' THEN 'text'
                ELSE 'other'
            END;
        END IF;
    END IF;

    target.cast_suffix := '';
    IF target.compared_as <> type AND target.kind <> 'opaque' THEN
        target.cast_suffix := '::' || pgexport.type_name(target.compared_as);
    END IF;
    RETURN target;
END $$;

CREATE OR REPLACE FUNCTION pgexport.column_target(
    field text, name text, report pgexport.export_reports, source pgexport.source, zone text)
RETURNS pgexport.target LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    n integer := pgexport.column_position(report, source, name);
    target pgexport.target := pgexport.make_target(field, name, source.types[n], zone, report.source_time_zone);
BEGIN
    -- Of the casts, only that of json to jsonb can fail.
    target.expr := pgexport.column_sql(name, source,
        target.compared_as = ANY ('{jsonb,jsonb[]}'::regtype[]) AND target.compared_as <> target.base_type) || target.cast_suffix;
    target.collation_id := source.collations[n];
    target.search_config := report.text_search_config;
    RETURN target;
END $$;
