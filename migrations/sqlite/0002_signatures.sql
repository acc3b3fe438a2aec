-- The cluster that each signature joined when it was first seen. Only a cluster's founder has a `sketch`.
-- `number` lets a process read just the rows that are new to it.
CREATE TABLE signatures (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    signature BIGINT NOT NULL UNIQUE,
    cluster BIGINT NOT NULL,
    sketch BLOB NOT NULL
);
