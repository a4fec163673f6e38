-- Places that files are delivered to, and the deliveries that are still to be made.

CREATE TABLE pgexport.export_destinations (
    name       text PRIMARY KEY,
    url        text NOT NULL,
    path       text NOT NULL DEFAULT '{report}-{date}-{id}',
    tenant_id  text CHECK (tenant_id <> ''),
    secret     text,  -- a file's name
    host_key   text,
    public_key text,
    paused     boolean NOT NULL DEFAULT false,
    made_in    text   -- the database's identity
);

ALTER TABLE pgexport.export_jobs
    ADD COLUMN destination     text,
    ADD COLUMN delivery_status text CHECK (delivery_status IN ('pending', 'delivered', 'skipped', 'failed', 'cancelled')),
    ADD COLUMN delivered_at    timestamptz,
    ADD COLUMN delivery_error  text,
    ADD COLUMN has_members     boolean,  -- the file is a zip of parts or pieces, which is delivered unpacked
    ADD CONSTRAINT file_kept_until_delivered CHECK (
        delivery_status <> 'pending' OR (status = 'done' AND expires_at IS NULL AND store_id NOT LIKE 'temporary-%')),
    ADD CONSTRAINT delivered_has_a_time CHECK ((delivery_status IS NOT DISTINCT FROM 'delivered') = (delivered_at IS NOT NULL));

CREATE INDEX export_jobs_undelivered ON pgexport.export_jobs (destination, report, coalesce(tenant_id, ''), sequence)
    WHERE status = 'done' AND (delivery_status = 'pending' OR (delivery_status = 'failed' AND acknowledged_at IS NULL));

-- A row for each job whose delivery is pending. The lease is here, so that renewing
-- it never meets a lock on the job.
CREATE TABLE pgexport.deliveries (
    job_id        uuid PRIMARY KEY,
    destination   text NOT NULL,
    path          text NOT NULL,         -- with its fields filled in, and no extension
    finished_at   timestamptz NOT NULL,  -- the job's
    due_at        timestamptz NOT NULL DEFAULT clock_timestamp(),  -- during an attempt, the end of its lease
    claim         uuid,
    attempts      integer NOT NULL DEFAULT 0 CHECK (attempts >= 0),
    failing_since timestamptz
);
CREATE INDEX deliveries_due ON pgexport.deliveries (destination, due_at);
CREATE INDEX deliveries_path ON pgexport.deliveries (destination, hashtext(path), finished_at);

-- What an attempt may have half written at a destination. Each is noted before it
-- holds a byte, and nothing else there is ever removed.
CREATE TABLE pgexport.drafts (
    claim       uuid PRIMARY KEY,
    job_id      uuid NOT NULL,
    destination text NOT NULL,
    url         text NOT NULL,  -- the destination's at the time
    name        text NOT NULL,  -- that it was to be published under
    handle      text NOT NULL,  -- a temporary file, or a multipart upload's id
    noted_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    due_at      timestamptz NOT NULL DEFAULT clock_timestamp()
);
