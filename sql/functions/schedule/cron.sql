-- Checking a cron line when it is written. The daemon works out its times.

-- The values that one field of a line stands for.
CREATE OR REPLACE FUNCTION pgexport.cron_values(field text, unit text, low integer, high integer, names text[] DEFAULT '{}')
RETURNS integer[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    item text;
    part text[];
    bounds integer[];
    step integer;
    found_values integer[] := '{}';
BEGIN
    FOREACH item IN ARRAY string_to_array(field, ',') LOOP
        part := regexp_match(item COLLATE "C", '^(?:\*|([0-9]{1,4}|[a-z]+)(?:-([0-9]{1,4}|[a-z]+))?)(?:/([0-9]{1,4}))?$');
        step := coalesce(part[3]::integer, 1);
        bounds := ARRAY(
            SELECT CASE WHEN bound ~ '^[0-9]' THEN bound::integer ELSE low - 1 + array_position(names, bound) END
            FROM unnest(ARRAY[coalesce(part[1], low::text),
                              coalesce(part[2], CASE WHEN part[3] IS NULL THEN part[1] END, high::text)]) AS bound);

        IF (part IS NOT NULL AND low <= ALL (bounds) AND high >= ALL (bounds)) IS NOT TRUE THEN
            PERFORM pgexport.refuse_field('cron', format('the %s cannot be %s; give %s to %s%s, a range such as 1-5, or *',
                unit, pgexport.shown(item), low, high, ', ' || names[1] || ' to ' || names[cardinality(names)]));
        ELSIF step = 0 OR step > greatest(bounds[2] - bounds[1], 1) THEN
            PERFORM pgexport.refuse_field('cron', format(
                'the step in %s does not fit its range; a step counts upward within one field, here the %s', pgexport.shown(item), unit));
        END IF;

        found_values := found_values || ARRAY(
            SELECT n FROM generate_series(low, high) AS n
            WHERE CASE WHEN bounds[1] > bounds[2] THEN n >= bounds[1] OR n <= bounds[2]  -- as in fri-mon
                       ELSE n BETWEEN bounds[1] AND bounds[2] AND (n - bounds[1]) % step = 0 END);
    END LOOP;
    RETURN found_values;
END $$;

-- Returns the line in lower case, with single spaces, as the daemon's parser reads it.
CREATE OR REPLACE FUNCTION pgexport.normal_cron(cron text)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shorthands CONSTANT text[] := '{@hourly,@daily,@midnight,@weekly,@monthly,@yearly,@annually}';
    month_lengths CONSTANT integer[] := '{31,29,31,30,31,30,31,31,30,31,30,31}';
    fields text[] := regexp_split_to_array(pgexport.keyword(cron), E'[[:space:]\u00a0]+');
    days integer[];
    months integer[];
BEGIN
    IF length(cron) > 1000 THEN
        PERFORM pgexport.refuse_field('cron', 'it is longer than 1000 characters');
    ELSIF cardinality(fields) = 1 AND fields[1] = ANY (shorthands) THEN
        RETURN fields[1];
    ELSIF cardinality(fields) IS DISTINCT FROM 5 THEN
        PERFORM pgexport.refuse_field('cron', format(
            'give five fields (minute, hour, day, month and weekday), as in "30 2 * * *", or one of %s; not %s',
            pgexport.listed(shorthands), pgexport.shown(cron)));
    END IF;

    PERFORM pgexport.cron_values(fields[1], 'minute', 0, 59), pgexport.cron_values(fields[2], 'hour', 0, 23);
    fields[3] := array_to_string(array_replace(string_to_array(fields[3], ','), '$', 'l'), ',');  -- pg_cron's spelling
    -- L, the last day, is like the first in that every month has one.
    days := pgexport.cron_values(
        array_to_string(array_replace(string_to_array(fields[3], ','), 'l', '1'), ','), 'day', 1, 31);
    months := pgexport.cron_values(fields[4], 'month', 1, 12, '{jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec}');
    PERFORM pgexport.cron_values(fields[5], 'weekday', 0, 7, '{sun,mon,tue,wed,thu,fri,sat}');

    IF fields[5] = '*' AND NOT EXISTS (SELECT FROM unnest(months) AS month WHERE month_lengths[month] >= ANY (days)) THEN
        PERFORM pgexport.refuse_field('cron', format('month %s has no day %s; give L for its last day', fields[4], fields[3]));
    END IF;
    RETURN array_to_string(fields, ' ');
END $$;

-- Takes what normal_cron returns.
CREATE OR REPLACE FUNCTION pgexport.at_most_hourly(line text)
RETURNS boolean LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT count(DISTINCT minute) = 1
    FROM unnest(pgexport.cron_values(CASE WHEN line LIKE '@%' THEN '0' ELSE split_part(line, ' ', 1) END, 'minute', 0, 59)) AS minute
$$;
