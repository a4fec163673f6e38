-- The names of time zones.

-- Returns an IANA name in its own letter case, as Go needs it.
-- The SET clause undoes the set_config; pg_timezone_names would open every zone's file.
CREATE OR REPLACE FUNCTION pgexport.normal_zone(field text, zone text)
RETURNS text LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' AS $$
DECLARE
    name text := coalesce(pgexport.keyword(zone), '');
    areas CONSTANT text :=
        'africa|america|antarctica|arctic|asia|atlantic|australia|europe|indian|pacific|etc|us|canada|brazil|chile|mexico';
    shift text[];
    advice text := 'Europe/Berlin or America/New_York';
BEGIN
    IF name IN ('utc', 'gmt', 'z', 'etc/utc') OR name ~ '^(utc|gmt)? *[+-]0?0(:?00)?$' THEN
        RETURN 'UTC';
    END IF;

    -- With a digit, Postgres would also take a POSIX rule, which counts hours westward.
    -- And AT TIME ZONE reads CET or EST as a fixed offset, where SET reads a zone.
    IF name ~ ('^(' || areas || ')(/[a-z_-]+){1,2}$')
       OR name ~ '^etc/gmt([+-]?0|[+-][1-9]|[+-]1[0-2]|-1[34])$'
       OR name ~ '^[a-z-]+$' AND name !~ '^([cemw]et|[ehm]st|localtime|posixrules|factory)$' THEN
        BEGIN
            RETURN set_config('TimeZone', name, true);
        EXCEPTION WHEN invalid_parameter_value THEN
            IF pgexport.renamed_zones() ? name THEN
                RETURN pgexport.normal_zone(field, pgexport.renamed_zones() ->> name);
            END IF;
        END;
    END IF;

    shift := regexp_match(name, '^(?:utc|gmt)? *([+-])([0-9]{1,2})(?::?00)?$');
    IF (shift[1] || shift[2])::integer BETWEEN -12 AND 14 THEN
        advice := format('%s, or Etc/GMT%s%s for this fixed offset (the sign is reversed)',
                         advice, translate(shift[1], '+-', '-+'), shift[2]::integer);
    END IF;
    PERFORM pgexport.refuse_field(field,
        format('%s is not a time zone''s IANA name; give a name such as %s', pgexport.shown(zone), advice));
END $$;

-- Browsers and older programs still send these names, which newer Debian and Ubuntu
-- leave to the package tzdata-legacy.
CREATE OR REPLACE FUNCTION pgexport.renamed_zones()
RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT '{
        "africa/asmera": "Africa/Asmara",
        "america/buenos_aires": "America/Argentina/Buenos_Aires",
        "america/catamarca": "America/Argentina/Catamarca",
        "america/coral_harbour": "America/Atikokan",
        "america/cordoba": "America/Argentina/Cordoba",
        "america/godthab": "America/Nuuk",
        "america/indianapolis": "America/Indiana/Indianapolis",
        "america/jujuy": "America/Argentina/Jujuy",
        "america/louisville": "America/Kentucky/Louisville",
        "america/mendoza": "America/Argentina/Mendoza",
        "asia/calcutta": "Asia/Kolkata",
        "asia/choibalsan": "Asia/Ulaanbaatar",
        "asia/katmandu": "Asia/Kathmandu",
        "asia/rangoon": "Asia/Yangon",
        "asia/saigon": "Asia/Ho_Chi_Minh",
        "atlantic/faeroe": "Atlantic/Faroe",
        "europe/kiev": "Europe/Kyiv",
        "europe/uzhgorod": "Europe/Kyiv",
        "europe/zaporozhye": "Europe/Kyiv",
        "pacific/enderbury": "Pacific/Kanton",
        "pacific/ponape": "Pacific/Pohnpei",
        "pacific/truk": "Pacific/Chuuk",
        "us/alaska": "America/Anchorage",
        "us/arizona": "America/Phoenix",
        "us/central": "America/Chicago",
        "us/eastern": "America/New_York",
        "us/hawaii": "Pacific/Honolulu",
        "us/mountain": "America/Denver",
        "us/pacific": "America/Los_Angeles"
    }'::pg_catalog.jsonb
$$;
