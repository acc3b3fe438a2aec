-- What a project adds to the one row of `revision`. Its writers lock only this, so projects do not wait for each other.
CREATE TABLE revisions (
    project TEXT NOT NULL PRIMARY KEY,
    number BIGINT NOT NULL,
    epoch BIGINT NOT NULL
);
INSERT INTO revisions (project, number, epoch) SELECT DISTINCT project, 0, 0 FROM runs;
CREATE INDEX runs_by_project ON runs (project, started_ms);

-- The steps of a run's tests, and the long messages, traces and output of its failures.
-- Older rows have them within their other values.
ALTER TABLE results ADD COLUMN steps BLOB;
ALTER TABLE results ADD COLUMN messages BLOB;
ALTER TABLE results ADD COLUMN evidence BLOB;

-- Where each run is in the archive. `revision` is that of the run as it was written there, or -1 before that.
-- A row whose run is gone means that the run must go from the archive too, unless it was `pruned`.
CREATE TABLE archived (
    run_id BIGINT NOT NULL PRIMARY KEY,
    project TEXT NOT NULL,
    job TEXT NOT NULL,
    branch TEXT,
    started_ms BIGINT NOT NULL,
    size BIGINT NOT NULL,
    day BIGINT NOT NULL,
    part BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    pruned BIGINT NOT NULL
);
CREATE INDEX archived_by_part ON archived (day, part);
CREATE INDEX archived_pruned ON archived (project, started_ms) WHERE pruned = 1;
