-- Fails the statement, naming the field at fault in the error's COLUMN.
CREATE OR REPLACE FUNCTION pgexport.refuse(field text, message text, hint text DEFAULT NULL, state text DEFAULT '22023')
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF hint IS NULL THEN
        RAISE USING ERRCODE = state, COLUMN = field, MESSAGE = message;
    END IF;
    RAISE USING ERRCODE = state, COLUMN = field, MESSAGE = message, HINT = hint;
END $$;
