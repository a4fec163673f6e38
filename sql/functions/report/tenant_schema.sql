-- Reports on a schema for each tenant. The report's source is only the model.

CREATE OR REPLACE FUNCTION pgexport.check_tenant_schema()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.tenant_schema := coalesce(pgexport.trimmed(NEW.tenant_schema), '');
    -- With no prefix, a tenant could be named after any schema.
    IF NEW.tenant_schema !~ '^[^{}".]+[{]tenant_id[}][^{}".]*$' OR octet_length(NEW.tenant_schema) - length('{tenant_id}') >= 63 THEN
        PERFORM pgexport.refuse_field('tenant_schema', format(
            'give a schema''s name with a prefix before {tenant_id} and no quotes, such as tenant_{tenant_id}, not %s',
            pgexport.shown(NEW.tenant_schema)));
    ELSIF NEW.tenant_independent THEN
        PERFORM pgexport.refuse_field('tenant_independent', 'it cannot be true beside tenant_schema');
    ELSIF NEW.mark_sql IS NOT NULL THEN
        PERFORM pgexport.refuse_field('tenant_schema', 'it cannot stand beside mark_sql, which names one schema''s tables');
    END IF;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER check_tenant_schema BEFORE INSERT OR UPDATE ON pgexport.export_reports
FOR EACH ROW WHEN (NEW.tenant_schema IS NOT NULL) EXECUTE FUNCTION pgexport.check_tenant_schema();

-- Null if the tenant has none. A name that PostgreSQL would cut short could be another tenant's.
CREATE OR REPLACE FUNCTION pgexport.schema_of(report pgexport.export_reports, tenant_id text)
RETURNS text LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT wanted FROM replace(report.tenant_schema, '{tenant_id}', tenant_id) AS wanted
    JOIN pg_namespace ON nspname = wanted::name
    WHERE octet_length(wanted) <= 63 AND wanted !~ '^(pg_.*|pgexport|public|information_schema|[$]user)$'
$$;

-- A stored source in another schema, with the types of its signature that lie beside it.
CREATE OR REPLACE FUNCTION pgexport.moved_source(stored_name text, schema text)
RETURNS text LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(CASE token[1] WHEN model THEN quote_ident(schema) || '.' ELSE token[1] END, '' ORDER BY n)
    FROM format('%I.', (parse_ident(stored_name, strict => false))[1]) AS model,
         regexp_matches(stored_name, '(?:"[^"]*")+[.]?|[a-z0-9_]+[.]?|.', 'g') WITH ORDINALITY AS tokens (token, n)
$$;

-- What a job of that tenant reads, as find_source returns it.
CREATE OR REPLACE FUNCTION pgexport.tenant_source(report pgexport.export_reports, tenant_id text)
RETURNS pgexport.source LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schema text;
BEGIN
    IF report.tenant_schema IS NULL THEN
        RETURN pgexport.find_source(report.source);
    END IF;
    schema := pgexport.schema_of(report, tenant_id);
    IF schema IS NULL THEN
        PERFORM pgexport.refuse_field('tenant_id', format('tenant %s has no schema %s%s',
            pgexport.shown(tenant_id), pgexport.shown(wanted),
            CASE WHEN octet_length(wanted) > 63 THEN ', since a name has at most 63 bytes' END))
        FROM replace(report.tenant_schema, '{tenant_id}', tenant_id) AS wanted;
    END IF;
    RETURN pgexport.find_source(pgexport.moved_source(report.source, schema));
END $$;

-- What `pgexport check` reads: the tenant's source if the tenant has a schema, and else the model.
CREATE OR REPLACE FUNCTION pgexport.probed_source(report pgexport.export_reports, tenant_id text)
RETURNS pgexport.source LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schema text := pgexport.schema_of(report, tenant_id);
    model pgexport.source := pgexport.find_source(report.source);
    own pgexport.source;
BEGIN
    IF schema IS NULL THEN
        RETURN model;
    END IF;
    own := pgexport.tenant_source(report, tenant_id);
    model.name := pgexport.moved_source(model.name, schema);  -- so that the probe fails, and names what is missing
    RETURN CASE WHEN own.name IS NULL THEN model ELSE own END;
END $$;
