-- Feeds of changes.

ALTER TABLE pgexport.export_reports
    ADD COLUMN changed_column text,
    ADD COLUMN changed_overlap interval,
    ADD CONSTRAINT changes_need_a_snapshot CHECK (changed_column IS NULL OR consistency = 'snapshot'),
    ADD CONSTRAINT one_kind_of_feed CHECK (changed_column IS NULL OR mark_sql IS NULL);

-- What the last done job of a feed is known to have seen. With no basis, the next exports everything.
CREATE TABLE pgexport.feed_cursors (
    report    text NOT NULL,
    tenant_id text,
    revision  bigint NOT NULL DEFAULT 1,  -- tells a job that the row was written while it ran
    basis     text,                       -- of the report, as that job read it
    database  text,                       -- the source's identity
    xid       xid8,                       -- every transaction below it had ended
    moment    timestamptz,                -- every commit before it was visible

    UNIQUE NULLS NOT DISTINCT (report, tenant_id),
    CONSTRAINT cursor_is_whole CHECK (basis IS NULL OR num_nulls(database, xid, moment) = 0)
);
ALTER TABLE pgexport.feed_cursors REPLICA IDENTITY FULL;
