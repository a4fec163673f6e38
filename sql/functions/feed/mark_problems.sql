-- Finding out that a report's mark cannot work, without running it.

-- What is refused when the report is written.
CREATE OR REPLACE FUNCTION pgexport.mark_problems(report pgexport.export_reports, source pgexport.source)
RETURNS TABLE (field text, problem text) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF report.mark_sql IS NULL THEN
        RETURN;
    END IF;
    IF report.consistency = 'keyset' THEN
        RETURN QUERY SELECT 'consistency',
            'a report with mark_sql is read in one snapshot; to keep that short, give its view an ORDER BY and a LIMIT';
    END IF;

    RETURN QUERY
    SELECT 'mark_columns', format('%s has the type %s, which cannot be compared', pgexport.shown(name), type::regtype)
    FROM unnest(source.columns, source.types) AS c (name, type)
    WHERE name = ANY (report.mark_columns) AND type <> 'xid'::regtype AND NOT pgexport.is_sortable(type);

    BEGIN
        PERFORM pgexport.bare_statement(report.mark_sql);
    EXCEPTION WHEN invalid_parameter_value THEN
        RETURN QUERY SELECT 'mark_sql', 'give one whole statement; for several, use WITH or call a function';
    END;
END $$;

-- The search path that mark_sql will have, as far as the catalog tells. With no
-- login given, any daemon's will do.
CREATE OR REPLACE FUNCTION pgexport.mark_search_path(login regrole, marker regrole)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT replace(coalesce(
        (SELECT substr(setting, length('search_path=') + 1)
         FROM pg_db_role_setting, unnest(setconfig) AS setting
         WHERE starts_with(setting, 'search_path=')
           AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
           AND (setrole IN (0, login) OR login IS NULL AND setrole IN (
               SELECT grantee FROM pg_proc, aclexplode(proacl)
               WHERE oid = 'pgexport.level_daemon'::regproc AND grantee <> proowner))
         ORDER BY setrole = 0, setdatabase = 0 LIMIT 1),
        (SELECT reset_val FROM pg_settings WHERE name = 'search_path')
    ), '"$user"', coalesce(marker::text, '"$user"'))
$$;

-- Parses a statement, and returns the tables that it would write. PREPARE plans
-- and runs nothing, needs no privilege on a table, and works on a replica.
CREATE OR REPLACE FUNCTION pgexport.tables_written_by(statement text, path text)
RETURNS oid[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    write_locks CONSTANT text := $sql$
        SELECT ARRAY(SELECT relation FROM pg_locks
                     WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock' AND relation <> ALL ($1)) $sql$;
    before oid[];
    written oid[];
BEGIN
    EXECUTE write_locks INTO before USING '{}'::oid[];
    BEGIN
        -- Our own code names nothing by this path: it may hold anybody's functions.
        PERFORM set_config('search_path', path || ', pg_temp', true);
        EXECUTE pg_catalog.concat('PREPARE pgexport_mark AS ', statement);
        SET LOCAL search_path = pg_catalog, pg_temp;
        DEALLOCATE pgexport_mark;
        EXECUTE write_locks INTO written USING before;
        RAISE SQLSTATE 'PX000';  -- rolls back, to let go of the locks
    EXCEPTION WHEN SQLSTATE 'PX000' THEN
        RETURN written;
    END;
END $$;

-- What check_reports finds in mark_sql. Null also where only running it would
-- tell, as inside a function.
CREATE OR REPLACE FUNCTION pgexport.mark_sql_problem(report pgexport.export_reports, reader text)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    comments CONSTANT text := '^(\s|--[^\n]*\n|/\*([^*]|\*+[^*/])*\*+/)*';
    -- A feed is read as the job table's login, which --source-url's may not be.
    login regrole := (SELECT oid FROM pg_roles
                      WHERE rolname = reader AND has_function_privilege(oid, 'pgexport.level_daemon()', 'EXECUTE'));
    marker regrole := coalesce(to_regrole(quote_ident(report.run_as)), login);
    path text := pgexport.mark_search_path(login, marker);
    statement text;
    batch text;
    written oid[];
BEGIN
    IF report.mark_sql IS NULL OR EXISTS (SELECT FROM pgexport.report_problems(report)) THEN
        RETURN NULL;
    ELSIF NOT has_database_privilege(marker, current_database(), 'TEMPORARY') THEN
        RETURN format('role %s cannot create pgexport_batch; GRANT TEMPORARY ON DATABASE %I TO %1$s', marker, current_database());
    END IF;
    statement := regexp_replace(pgexport.bare_statement(report.mark_sql), comments, '');
    IF statement COLLATE "C" ~* '^(call|do)\M' THEN
        RETURN NULL;
    END IF;

    -- A common table expression stands in for the batch.
    SELECT format('pgexport_batch AS (SELECT %s)', string_agg(format('NULL::%s AS %I', type, name), ', ')) INTO batch
    FROM pgexport.batch_columns(report, pgexport.find_source(report.source));
    statement := regexp_replace(statement, '\mpg_temp\.(?=pgexport_batch\M)', '', 'gi');
    SELECT coalesce(opening || ' ' || batch || ',' || substr(statement, length(opening) + 1), 'WITH ' || batch || ' ' || statement)
    INTO statement
    FROM substring(statement COLLATE "C" FROM '(?i)^with(?:\s+recursive)?\M') AS opening;

    BEGIN
        written := pgexport.tables_written_by(statement, path);
    EXCEPTION
        -- A schema may be open to the daemon, and closed to the owner of pgexport.
        WHEN insufficient_privilege THEN
            RETURN NULL;
        WHEN undefined_table OR undefined_function OR undefined_object THEN
            RETURN (SELECT SQLERRM WHERE NOT EXISTS (
                SELECT FROM pg_namespace
                WHERE quote_ident(nspname) = ANY (regexp_split_to_array(path, '\s*,\s*')) AND NOT has_schema_privilege(oid, 'USAGE')));
        WHEN syntax_error_or_access_rule_violation OR data_exception OR invalid_schema_name OR feature_not_supported THEN
            RETURN SQLERRM;
    END;

    IF written <> '{}' AND report.mark_sql COLLATE "C" !~* 'pgexport_batch' THEN
        RETURN 'it does not read pgexport_batch, so it would mark rows that are not in the file';
    END IF;
    -- One will do: a write to a view needs no privilege on the table under it.
    RETURN (SELECT format('role %s may not write to %s; grant that, or set run_as', marker, string_agg(target::regclass::text, ' or '))
            FROM unnest(written) AS target
            HAVING NOT bool_or(has_table_privilege(marker, target, 'DELETE') OR has_any_column_privilege(marker, target, 'INSERT, UPDATE')));
END $$;
