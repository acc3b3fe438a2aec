-- A test's `id` stays what it was when the row was made. Rows whose other columns come to be equal are one test.
ALTER TABLE tests ADD COLUMN variant TEXT NOT NULL DEFAULT '';
ALTER TABLE tests ADD COLUMN kind BIGINT NOT NULL DEFAULT 0;
-- 1 once a report has had two tests of this name.
ALTER TABLE tests ADD COLUMN is_duplicate BIGINT NOT NULL DEFAULT 0;
-- The name that goes with `id`, where the row has taken on a better identity.
ALTER TABLE tests ADD COLUMN former_name TEXT;
CREATE INDEX tests_with_former_names ON tests (number) WHERE former_name IS NOT NULL;
-- Only on rows of the earlier format, until a new report shows their whole path: the id that it will know them by.
ALTER TABLE tests ADD COLUMN unsettled_id BIGINT;
UPDATE tests SET unsettled_id = id;
CREATE INDEX tests_unsettled ON tests (unsettled_id) WHERE unsettled_id IS NOT NULL;

-- The first repository of each project. The runs of any other have its name as their `namespace`.
CREATE TABLE projects (
    name TEXT NOT NULL PRIMARY KEY,
    repository TEXT NOT NULL
);
ALTER TABLE runs ADD COLUMN namespace TEXT;
CREATE INDEX runs_by_build ON runs (build);

-- As JSON, for each part of an uploaded run: the reports that it had.
ALTER TABLE results ADD COLUMN receipts TEXT;

-- What SQL cannot do is left to the program, which then removes this row.
INSERT INTO documents (kind, project, name, body)
SELECT 'pending_upgrade', '', 'identity', '{}' WHERE EXISTS (SELECT 1 FROM runs);
