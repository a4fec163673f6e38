-- What the translation of a request knows about evaluating a source's columns.
ALTER TYPE pgexport.source
    ADD ATTRIBUTE computed text[],  -- the columns that are not simply read from a table
    ADD ATTRIBUTE shared boolean;   -- other tenants' rows lie beside the job's
