-- A daemon takes only the jobs whose needs are all among its abilities, so that
-- during an upgrade an old one cannot publish a file that ignores half the request.
--
-- An ability is a feature that the daemon knows, or 'source' for reaching the
-- source. The first release names none when it calls, and counts as '{source}'.

-- The features that a job, a report or the settings ask for, given the row as JSON.
-- A new one gets a line here, and one in jobs/abilities.go.
CREATE OR REPLACE FUNCTION pgexport.features_of(fields jsonb)
RETURNS text[] LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    columns CONSTANT text[] := '{
        attach_file,
        changed_column,
        column_formats,
        destination,
        max_query_cost,
        parts
    }';
    options CONSTANT text[] := '{
        bom,
        date_format,
        encoding,
        line_ending,
        locale,
        max_file_bytes,
        max_file_rows,
        "null",
        order,
        portable_types,
        quote,
        title
    }';
BEGIN
    RETURN ARRAY(
        SELECT name FROM unnest(columns) AS name WHERE fields -> name <> 'null'
        UNION ALL
        SELECT name FROM unnest(options) AS name WHERE fields -> 'options' -> name <> 'null'
        UNION ALL
        SELECT 'json_fields'
        WHERE concat(fields -> 'columns', fields -> 'default_columns', fields -> 'allowed_columns') LIKE '%->%');
END $$;

-- A job's own features are kept in its row, for the queue's indexes.
CREATE OR REPLACE FUNCTION pgexport.note_features()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.features := pgexport.features_of(to_jsonb(NEW));
    RETURN NEW;
END $$;

-- Triggers fire in the order of their names, so this one sees the checked request.
CREATE OR REPLACE TRIGGER note_features BEFORE INSERT OR UPDATE ON pgexport.export_jobs
FOR EACH ROW WHEN (NEW.status = 'queued') EXECUTE FUNCTION pgexport.note_features();

-- All that a job with those features of its own needs now. report may be a null row.
CREATE OR REPLACE FUNCTION pgexport.needs(features text[], report pgexport.export_reports)
RETURNS text[] LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN features
        || pgexport.features_of(to_jsonb(report))
        || (SELECT pgexport.features_of(to_jsonb(s)) FROM pgexport.export_settings s)
        || CASE WHEN report.mark_sql IS NULL THEN '{source}'::text[] END;  -- rows are read where they are marked
END $$;

-- Null abilities stand for a daemon that can do anything.
CREATE OR REPLACE FUNCTION pgexport.is_able(abilities text[], features text[], report pgexport.export_reports)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT abilities IS NULL OR abilities @> pgexport.needs(features, report)
$$;

-- For job_plan, since a report can be edited after its job was claimed.
CREATE OR REPLACE FUNCTION pgexport.check_able(abilities text[], job pgexport.export_jobs, report pgexport.export_reports)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT abilities @> array_remove(pgexport.needs(pgexport.features_of(to_jsonb(job)), report), 'source') THEN
        RAISE feature_not_supported USING MESSAGE = pgexport.unable_message(job.id);
    END IF;
END $$;

-- A daemon of any release reports that error to fail_job, which knows it by this text.
CREATE OR REPLACE FUNCTION pgexport.unable_message(job_id uuid)
RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT 'job ' || job_id::text || ' needs a newer daemon'
$$;

-- The lines of queued jobs that a daemon may take from. It reads one index entry
-- for each line: the last, since old snapshots keep dead ones at the front.
CREATE OR REPLACE FUNCTION pgexport.open_lines(abilities text[])
RETURNS pgexport.line[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE lines (report, features) AS (
            (SELECT coalesce(report, ''), features FROM pgexport.export_jobs WHERE status = 'queued'
             ORDER BY 1 DESC, 2 DESC LIMIT 1)
            UNION ALL
            SELECT next.* FROM lines l, LATERAL (
                SELECT coalesce(report, ''), features FROM pgexport.export_jobs
                WHERE status = 'queued' AND (coalesce(report, ''), features) < (l.report, l.features)
                ORDER BY 1 DESC, 2 DESC LIMIT 1) AS next
        )
        SELECT (l.report, l.features)::pgexport.line
        FROM lines l LEFT JOIN pgexport.export_reports r ON r.name = l.report
        WHERE r.paused IS NOT TRUE AND pgexport.is_able(abilities, l.features, r));
END $$;
