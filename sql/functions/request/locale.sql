-- The option locale: a language tag of BCP 47.

-- Reads de-DE, also as de_de.UTF-8 or as the first choice of an Accept-Language header. Null for anything else.
CREATE OR REPLACE FUNCTION pgexport.normal_locale(written text)
RETURNS text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws('-', part[1], initcap(part[2]), upper(part[3]))
    FROM regexp_match(translate(pgexport.keyword(left(written, 200)), '_', '-') COLLATE "C",
        '^([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|[0-9]{3}))?(?:-(?:[a-z0-9]{5,8}|[0-9][a-z0-9]{3}))*'
        '(?:-[a-z0-9](?:-[a-z0-9]{1,8})+)?(?: *[.@,;].*)?$') AS part
    WHERE part IS NOT NULL
$$;

-- The options that a locale stands for: those of its language in its region, or else of its language, or none.
CREATE OR REPLACE FUNCTION pgexport.locale_habits(locale text)
RETURNS jsonb LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object('decimal', decimal_sign, 'date_format', date_format, 'currency_last', currency_last)
    FROM (VALUES
        ('.', 'MM/DD/YYYY', false, '{en}'::text[]),
        ('.', 'DD/MM/YYYY', false, '{en-001,en-150,en-AE,en-AU,en-GB,en-HK,en-IE,en-IN,en-KE,en-MY,en-NG,en-NZ,en-PK,en-SG}'),
        ('.', 'DD/MM/YYYY', false, '{es-419,es-DO,es-GT,es-HN,es-MX,es-NI,es-PE,es-SV,es-US,hi,ms,th,zh-HK}'),
        ('.', 'DD.MM.YYYY', false, '{de-CH,de-LI,it-CH}'),
        ('.', 'YYYY-MM-DD', false, '{en-CA,ko}'),
        ('.', 'YYYY/MM/DD', false, '{ja,zh}'),
        (',', 'DD.MM.YYYY', true,  '{bg,cs,da,de,fi,fr-CH,nb,nn,no,pl,ro,ru,sk,uk}'),
        (',', 'DD.MM.YYYY', false, '{de-AT,tr}'),
        (',', 'DD/MM/YYYY', true,  '{ca,el,es,fr,it,pt-PT,vi}'),
        (',', 'DD/MM/YYYY', false, '{es-AR,es-CO,id,pt}'),
        (',', 'DD-MM-YYYY', false, '{es-CL,nl}'),
        (',', 'YYYY-MM-DD', true,  '{fr-CA,sv}'),
        (',', 'YYYY.MM.DD', true,  '{hu}'),
        (',', 'YYYY/MM/DD', false, '{en-ZA}')
    ) AS habits (decimal_sign, date_format, currency_last, tags), unnest(tags) AS tag
    WHERE tag IN (regexp_replace(locale COLLATE "C", '-[A-Z][a-z]{3}', ''), split_part(locale, '-', 1))
    ORDER BY length(tag) DESC LIMIT 1
$$;
