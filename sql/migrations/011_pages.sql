-- What the application's server decides about a job's pages and mail.

-- The two switches are true or null, so that a request has one spelling.
ALTER TABLE pgexport.export_jobs
    ADD COLUMN return_url    text,
    ADD COLUMN attach_file   boolean,
    ADD COLUMN skip_if_empty boolean;

ALTER TABLE pgexport.links ADD COLUMN can_cancel boolean NOT NULL DEFAULT false;
