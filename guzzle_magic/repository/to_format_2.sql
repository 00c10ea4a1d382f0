ALTER TABLE load_file ADD COLUMN digest TEXT;
ALTER TABLE load_file ADD COLUMN length BIGINT;
ALTER TABLE load_file ADD COLUMN head TEXT;
ALTER TABLE load_file ADD COLUMN stamp TEXT;
ALTER TABLE load_file ADD COLUMN start BIGINT;
ALTER TABLE load_file ADD COLUMN original TEXT;
ALTER TABLE load_file ADD COLUMN picked_by TEXT;
ALTER TABLE load_file ADD COLUMN part TEXT;
ALTER TABLE load_file ADD COLUMN is_archived BOOLEAN;
DROP INDEX IF EXISTS load_file_by_time;
DROP INDEX IF EXISTS load_file_by_size;
CREATE INDEX load_file_by_head ON load_file (head);

CREATE TABLE removed_file (
    load_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    removed_by BIGINT NOT NULL,
    PRIMARY KEY (load_id, path, removed_by)
);
