-- What people did, each project's in order. A row is never changed, and the key lets only one of two writers who saw
-- the same state have the next number.
CREATE TABLE journal (
    project TEXT NOT NULL,
    number BIGINT NOT NULL,
    at_ms BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (project, number)
);

-- Sessions and named tokens, by the SHA-256 of their secret. Only a token has a `name`.
CREATE TABLE credentials (
    digest TEXT NOT NULL PRIMARY KEY,
    name TEXT UNIQUE,
    expires_ms BIGINT NOT NULL,
    record TEXT NOT NULL
);
