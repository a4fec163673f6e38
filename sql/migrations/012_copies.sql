-- Telling a copy of the database from its original.

-- The identity of the database in which the row was inserted. Null before this version.
ALTER TABLE pgexport.export_jobs ADD COLUMN made_in text;
ALTER TABLE pgexport.export_schedules ADD COLUMN made_in text;

-- A lineage is an installation and the databases that succeed it, by a restore or
-- an upgrade. There is one row, or two after a data-only restore.
CREATE TABLE pgexport.lineages (
    id           uuid PRIMARY KEY DEFAULT gen_random_uuid(),  -- names its sign of life in the store
    home         text NOT NULL,                               -- the identity of the original
    attended     boolean NOT NULL DEFAULT false,              -- by a daemon that knows of signs
    home_lives   boolean NOT NULL DEFAULT false,              -- a copy has seen the sign move
    server_start timestamptz                                  -- of the server that settled it here
);

-- A publication FOR ALL TABLES refuses UPDATE and DELETE on a table that has no key.
ALTER TABLE pgexport.stored_settings REPLICA IDENTITY FULL;
ALTER TABLE pgexport.feed_sequences REPLICA IDENTITY FULL;
