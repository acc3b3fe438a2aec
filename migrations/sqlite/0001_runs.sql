-- One row. Every change to the runs raises `number`, which tells a replica that its memory is out of date.
-- Removing tests raises `epoch`, which tells it that the test numbers it remembers may be gone.
CREATE TABLE revision (
    number BIGINT NOT NULL,
    epoch BIGINT NOT NULL
);
INSERT INTO revision (number, epoch) VALUES (0, 0);

-- `number` is small and dense, so that the columns in `results` compress well.
CREATE TABLE tests (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id BIGINT NOT NULL UNIQUE,
    project TEXT NOT NULL,
    suite TEXT NOT NULL,
    classname TEXT NOT NULL,
    name TEXT NOT NULL
);

-- `record` is the whole run as JSON; the other columns are for finding it.
CREATE TABLE runs (
    id BIGINT NOT NULL PRIMARY KEY,
    project TEXT NOT NULL,
    job TEXT NOT NULL,
    build TEXT NOT NULL,
    attempt BIGINT NOT NULL,
    started_ms BIGINT NOT NULL,
    branch TEXT,
    pull BIGINT,
    authority BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX runs_by_start ON runs (started_ms);
CREATE INDEX runs_by_job ON runs (project, job, started_ms);
CREATE INDEX runs_by_pull ON runs (pull) WHERE pull IS NOT NULL;

-- All of a run's results, as compressed columns of `size` entries. Durations come last: they are most of the
-- bytes, and most questions do not read them.
CREATE TABLE results (
    run_id BIGINT NOT NULL PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    size BIGINT NOT NULL,
    tests BLOB NOT NULL,
    outcomes BLOB NOT NULL,
    details BLOB NOT NULL,
    durations BLOB NOT NULL
);

-- `place` is the result's position in its run's columns, or below zero for a failure of the job itself.
CREATE TABLE failures (
    run_id BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    place BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (run_id, place)
);

-- Small JSON values that are read by key: the state of a piece of advice, of a verification, of a comment.
CREATE TABLE documents (
    kind TEXT NOT NULL,
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (kind, project, name)
);

CREATE TABLE leases (
    name TEXT NOT NULL PRIMARY KEY,
    holder TEXT NOT NULL,
    expires_ms BIGINT NOT NULL
);

-- Claiming a task moves `due_ms` to the end of its lease, so the task of a dead worker comes due again by itself.
-- A finished task stays, so that the same name is not queued twice.
CREATE TABLE tasks (
    queue TEXT NOT NULL,
    name TEXT NOT NULL,
    payload TEXT NOT NULL,
    due_ms BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    finished BIGINT NOT NULL,
    PRIMARY KEY (queue, name)
);
CREATE INDEX tasks_due ON tasks (queue, due_ms) WHERE finished = 0;
