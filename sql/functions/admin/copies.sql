-- A restored database shares its store, its recipients and its schedules with the
-- original, which may still be running. So what it inherited is held, until a daemon
-- has found the original gone, or the owner has said which of the two this is.
-- Inherited destinations always wait for the owner: see destination_is_open.

-- Equal after a failover, and different after pg_restore or pg_upgrade. Where a host
-- withholds the cluster's identifier, a table's oid stands in: a restore draws a new one.
CREATE OR REPLACE FUNCTION pgexport.database_identity()
RETURNS text LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    database oid := (SELECT oid FROM pg_database WHERE datname = current_database());
BEGIN
    RETURN (pg_control_system()).system_identifier || '/' || database;
EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_function THEN
    RETURN 'pgexport.lineages'::regclass::oid || '/' || database;
END $$;

CREATE OR REPLACE FUNCTION pgexport.note_database()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.made_in := pgexport.database_identity();
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER note_database BEFORE INSERT ON pgexport.export_jobs
FOR EACH ROW EXECUTE FUNCTION pgexport.note_database();
CREATE OR REPLACE TRIGGER note_database BEFORE INSERT ON pgexport.export_schedules
FOR EACH ROW EXECUTE FUNCTION pgexport.note_database();

CREATE OR REPLACE FUNCTION pgexport.is_inherited(made_in text)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT made_in IS DISTINCT FROM pgexport.database_identity()
$$;

CREATE OR REPLACE FUNCTION pgexport.begin_lineage()
RETURNS void LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO pgexport.lineages (home) SELECT pgexport.database_identity() WHERE NOT EXISTS (SELECT FROM pgexport.lineages)
$$;

-- Where only the first release's daemons have run there is no sign, and none to
-- watch for it, so nothing is held.
CREATE OR REPLACE FUNCTION pgexport.is_holding()
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pgexport.lineages WHERE attended AND pgexport.is_inherited(home));
END $$;

-- These two are inlined, and ask for the identity once in a statement.
CREATE OR REPLACE FUNCTION pgexport.own_jobs()
RETURNS TABLE (id uuid) LANGUAGE sql STABLE AS $$
    SELECT id FROM pgexport.export_jobs WHERE made_in = (SELECT pgexport.database_identity())
$$;

CREATE OR REPLACE FUNCTION pgexport.held_schedules()
RETURNS TABLE (name text) LANGUAGE sql STABLE AS $$
    SELECT name FROM pgexport.export_schedules
    WHERE (SELECT pgexport.is_holding()) AND made_in IS DISTINCT FROM (SELECT pgexport.database_identity())
$$;

-- A daemon's round: it signs for the lineages that are at home here, and watches the others.
CREATE OR REPLACE FUNCTION pgexport.attend_lineages()
RETURNS TABLE (id text, home text, at_home boolean, home_lives boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    here text := pgexport.database_identity();
BEGIN
    -- A copy that has inherited nothing, as of an empty template, starts afresh.
    DELETE FROM pgexport.lineages l
    WHERE l.home <> here
      AND NOT EXISTS (SELECT FROM pgexport.export_schedules WHERE made_in IS DISTINCT FROM here)
      AND NOT EXISTS (SELECT FROM pgexport.export_jobs WHERE made_in IS DISTINCT FROM here)
      AND NOT EXISTS (SELECT FROM pgexport.loose_files f WHERE NOT EXISTS (SELECT FROM pgexport.export_jobs j WHERE j.id = f.job_id));
    PERFORM pgexport.begin_lineage();
    UPDATE pgexport.lineages SET attended = true WHERE NOT attended;
    RETURN QUERY SELECT l.id::text, l.home, l.home = here, l.home_lives FROM pgexport.lineages l ORDER BY l.id;
END $$;

-- A daemon's verdict on a sign that it has watched. One that saw it move is final.
CREATE OR REPLACE FUNCTION pgexport.judge_lineage(lineage uuid, sign_moved boolean)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE pgexport.lineages
    SET home_lives = sign_moved, server_start = CASE WHEN NOT sign_moved THEN pg_postmaster_start_time() END,
        home = CASE WHEN sign_moved THEN home ELSE pgexport.database_identity() END
    WHERE id = lineage AND pgexport.is_inherited(home) AND NOT home_lives
$$;

-- How much is held. It reads no job unless something is.
CREATE OR REPLACE FUNCTION pgexport.held_back(
    OUT original_lives boolean, OUT files bigint, OUT notices bigint, OUT schedules bigint, OUT destinations bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    original_lives := EXISTS (SELECT FROM pgexport.lineages WHERE home_lives AND pgexport.is_inherited(home));
    schedules := (SELECT count(*) FROM pgexport.held_schedules() JOIN pgexport.export_schedules USING (name) WHERE NOT paused);
    destinations := (SELECT count(*) FROM pgexport.export_destinations
                     WHERE NOT paused AND made_in IS DISTINCT FROM (SELECT pgexport.database_identity()));
    SELECT count(*) FILTER (WHERE kind = 'file'), count(*) FILTER (WHERE kind = 'notice') INTO files, notices
    FROM (SELECT 'file', id FROM pgexport.export_jobs WHERE status = 'done'
          UNION ALL SELECT 'file', job_id FROM pgexport.loose_files
          UNION ALL SELECT 'notice', job_id FROM pgexport.notices) AS item (kind, job_id)
    WHERE pgexport.is_holding() AND NOT EXISTS (SELECT FROM pgexport.own_jobs() WHERE id = job_id);
END $$;

CREATE OR REPLACE FUNCTION pgexport.adopt()
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    here text := pgexport.database_identity();
BEGIN
    UPDATE pgexport.lineages SET home = here, home_lives = false, server_start = NULL;
    UPDATE pgexport.export_destinations SET made_in = here WHERE made_in IS DISTINCT FROM here;
END $$;

CREATE OR REPLACE FUNCTION pgexport.detach_copy()
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- What was made here is kept. A physical clone has its original's identity, so there that is
    -- nothing. It is ruled out only by another identity, or by the very server that saw one.
    own text := (SELECT pgexport.database_identity() FROM pgexport.lineages
                 WHERE pgexport.is_inherited(home) OR server_start = pg_postmaster_start_time() LIMIT 1);
BEGIN
    DELETE FROM pgexport.export_jobs WHERE (made_in = own) IS NOT TRUE;
    DELETE FROM pgexport.loose_files f WHERE NOT EXISTS (SELECT FROM pgexport.export_jobs WHERE id = f.job_id);
    DELETE FROM pgexport.notices n WHERE NOT EXISTS (SELECT FROM pgexport.export_jobs WHERE id = n.job_id);
    DELETE FROM pgexport.drafts d WHERE NOT EXISTS (SELECT FROM pgexport.export_jobs WHERE id = d.job_id);
    UPDATE pgexport.export_destinations SET paused = true, made_in = pgexport.database_identity() WHERE (made_in = own) IS NOT TRUE;
    UPDATE pgexport.export_schedules SET paused = true, made_in = pgexport.database_identity() WHERE (made_in = own) IS NOT TRUE;

    DELETE FROM pgexport.lineages;
    INSERT INTO pgexport.lineages (home, server_start) VALUES (pgexport.database_identity(), pg_postmaster_start_time());
END $$;
