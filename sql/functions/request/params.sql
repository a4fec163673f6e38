-- The source as an item of FROM; a function is called with the job's params.
CREATE OR REPLACE FUNCTION pgexport.from_sql(
    params jsonb, report pgexport.export_reports, source pgexport.source, zone text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text[];
    unknown text;
    argument record;
    value jsonb;
    arguments text[] := '{}';
BEGIN
    IF source.routine IS NOT NULL THEN
        SELECT array_agg(a.name) INTO names FROM pgexport.source_arguments(source) AS a WHERE a.name IS NOT NULL;
    END IF;
    IF params IS NOT NULL AND names IS NULL THEN
        PERFORM pgexport.refuse_field('params', format('report %s takes none; use filters', pgexport.shown(report.name)));
    ELSIF source.routine IS NULL THEN
        RETURN source.name || ' AS s';
    END IF;

    SELECT jsonb_object_keys(params - names) INTO unknown LIMIT 1;
    IF FOUND THEN
        PERFORM pgexport.refuse_unknown('params', 'parameter', unknown, names);
    END IF;

    FOR argument IN SELECT * FROM pgexport.source_arguments(source) LOOP
        value := params -> argument.name;
        IF value IS NOT NULL THEN
            arguments := arguments || format('%I => %L::%s', argument.name,
                CASE WHEN value <> 'null' THEN pgexport.read_stored_value(
                    pgexport.make_target('params', argument.name, argument.type, zone, report.source_time_zone), value) END,
                pgexport.type_name(argument.type));
        ELSIF argument.required THEN
            PERFORM pgexport.refuse_field('params',
                format('report %s needs %s', pgexport.shown(report.name), pgexport.shown(argument.name)));
        END IF;
    END LOOP;

    -- The alias would otherwise also name a lone column.
    RETURN format('%s(%s) AS s%s', source.name, array_to_string(arguments, ', '),
                  CASE WHEN cardinality(source.columns) = 1 THEN format(' (%I)', source.columns[1]) END);
END $$;
