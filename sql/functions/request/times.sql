-- Dates and times in a request. Each becomes a span of instants, so that the
-- SQL means the same in a session of any time zone.

-- The instants at which a zone's clocks show this time: none or two around a clock change.
CREATE OR REPLACE FUNCTION pgexport.instants_of(wall timestamp, zone text)
RETURNS timestamptz[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    day CONSTANT interval := '24 hours';
    by_old_offset timestamptz := ((wall - day) AT TIME ZONE zone) + day;
    by_new_offset timestamptz := wall AT TIME ZONE zone;
BEGIN
    RETURN CASE
        WHEN by_new_offset AT TIME ZONE zone <> wall THEN '{}'
        WHEN by_old_offset <> by_new_offset AND by_old_offset AT TIME ZONE zone = wall
            THEN ARRAY[by_old_offset, by_new_offset]
        ELSE ARRAY[by_new_offset]
    END;
END $$;

-- Where clocks change at midnight, a day may have two midnights, or none.
CREATE OR REPLACE FUNCTION pgexport.day_start(day date, zone text)
RETURNS timestamptz LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((pgexport.instants_of(day, zone))[1], day::timestamp AT TIME ZONE zone);
END $$;

-- A bare date is its whole day, and a time is one instant. A time finer than a
-- microsecond is the open span between its neighbours, which compares exactly.
-- A timestamp column with no zone is treated as UTC on both sides.
CREATE OR REPLACE FUNCTION pgexport.read_span(target pgexport.target, value jsonb)
RETURNS tstzrange LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tick CONSTANT interval := '1 microsecond';
    zoneless boolean := target.kind = 'timestamp' AND target.source_zone IS NULL;
    zone text := CASE WHEN zoneless THEN 'UTC' ELSE target.zone END;
    written text := upper(pgexport.trimmed(value #>> '{}'));
    has_offset boolean := substr(written, 12) ~ '[Z+-]|UTC';
    too_fine boolean := written ~ '[.,][0-9]{6}0*[1-9]';
    instants timestamptz[];
    since timestamptz;
    until timestamptz;
BEGIN
    IF (written ~ ('^[0-9]{4}-[0-9]{2}-[0-9]{2}'
                   '([T ][0-9]{1,2}:[0-5][0-9](:[0-5][0-9]([.,][0-9]+)?)? ?(Z|UTC|[+-][0-9]{2}(:?[0-9]{2})?)?)?$')) IS NOT TRUE THEN
        RAISE invalid_datetime_format;
    END IF;

    IF length(written) = 10 THEN
        since := pgexport.day_start(written::date, zone);
        until := pgexport.day_start(written::date + 1, zone);
        -- A zone that crosses the date line skips a day.
        RETURN CASE WHEN since < until THEN tstzrange(since, until) ELSE tstzrange(since - tick, since, '()') END;
    END IF;

    written := regexp_replace(replace(written, ',', '.'), '(?<=[.][0-9]{6})[0-9]+', '');
    IF NOT has_offset THEN
        instants := pgexport.instants_of(written::timestamp, zone);
        IF cardinality(instants) <> 1 THEN
            PERFORM pgexport.refuse_value(target, value, format('it with an offset, since clocks in %s %s that time',
                zone, CASE cardinality(instants) WHEN 0 THEN 'skip' ELSE 'repeat' END));
        END IF;
        since := instants[1];
    ELSIF zoneless THEN
        PERFORM pgexport.refuse_value(target, value, 'it without an offset, since these times have no zone');
    ELSE
        since := written::timestamptz;
    END IF;
    RETURN CASE WHEN too_fine THEN tstzrange(since, since + tick, '()') ELSE tstzrange(since, since, '[]') END;
EXCEPTION WHEN invalid_datetime_format OR datetime_field_overflow OR invalid_time_zone_displacement_value THEN
    PERFORM pgexport.refuse_value(target, value,
        'an ISO 8601 date or time, such as 2024-03-31, 2024-03-31T09:30 or 2024-03-31T09:30:00+02:00');
END $$;

-- Where one instant is needed, a bare date is the start of its day.
CREATE OR REPLACE FUNCTION pgexport.read_instant(target pgexport.target, value jsonb)
RETURNS timestamptz LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    span tstzrange := pgexport.read_span(target, value);
BEGIN
    IF NOT lower_inc(span) THEN
        PERFORM pgexport.refuse_value(target, value, 'a time that is no finer than a microsecond');
    END IF;
    RETURN lower(span);
END $$;
