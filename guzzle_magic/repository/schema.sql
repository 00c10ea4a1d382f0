CREATE TABLE guzzle_schema_version (version INTEGER NOT NULL PRIMARY KEY);

-- The tables of runs keep Guzzle's names, for users' queries.
CREATE TABLE job_info (
    job_instance_id BIGINT NOT NULL PRIMARY KEY,
    parent_job_instance_id BIGINT,
    root_job_instance_id BIGINT,
    batch_id BIGINT NOT NULL,
    name TEXT NOT NULL,
    module TEXT NOT NULL,
    environment TEXT NOT NULL,
    stage TEXT NOT NULL,
    label TEXT NOT NULL,
    status TEXT NOT NULL,
    engine TEXT NOT NULL,
    message TEXT NOT NULL,
    resume_key TEXT,
    business_date TIMESTAMP NOT NULL,
    start_time TIMESTAMP NOT NULL,
    end_time TIMESTAMP,
    rows_read BIGINT NOT NULL,
    rows_rejected BIGINT NOT NULL,
    inserted BIGINT NOT NULL,
    updated BIGINT NOT NULL,
    deleted BIGINT NOT NULL,
    started_by TEXT NOT NULL,
    config_commit TEXT NOT NULL,
    config_modified BOOLEAN NOT NULL,
    is_served BOOLEAN NOT NULL
);
CREATE INDEX job_info_by_time ON job_info (start_time);
CREATE INDEX job_info_by_parent_job_instance_id ON job_info (parent_job_instance_id, start_time);
CREATE INDEX job_info_by_resume_key ON job_info (resume_key, start_time);
CREATE INDEX job_info_by_batch_id ON job_info (batch_id, start_time);
CREATE INDEX job_info_by_business_date ON job_info (business_date, start_time);
CREATE INDEX job_info_by_name ON job_info (name, start_time);
CREATE INDEX job_info_by_status ON job_info (status, start_time);
CREATE INDEX job_info_by_module ON job_info (module, start_time);
CREATE INDEX job_info_by_environment ON job_info (environment, start_time);
CREATE INDEX job_info_by_stage ON job_info (stage, start_time);

CREATE TABLE job_info_detail (job_instance_id BIGINT NOT NULL PRIMARY KEY, detail JSON NOT NULL);

CREATE TABLE job_info_param (
    job_instance_id BIGINT NOT NULL,
    parameter_name TEXT NOT NULL,
    parameter_value TEXT NOT NULL,
    is_trusted BOOLEAN NOT NULL,
    PRIMARY KEY (job_instance_id, parameter_name)
);

CREATE TABLE stop_request (job_instance_id BIGINT NOT NULL PRIMARY KEY, batch_status TEXT NOT NULL);

CREATE TABLE batch_info (
    batch_id BIGINT NOT NULL PRIMARY KEY,
    environment TEXT NOT NULL,
    context TEXT NOT NULL,
    status TEXT NOT NULL,
    business_date TIMESTAMP NOT NULL,
    stages JSON NOT NULL
);
CREATE INDEX batch_info_by_date ON batch_info (business_date);
CREATE INDEX batch_info_by_context ON batch_info (environment, context, business_date);
CREATE INDEX batch_info_by_status ON batch_info (status, environment, context, business_date);

CREATE TABLE load_info (
    load_id BIGINT NOT NULL PRIMARY KEY,
    job_instance_id BIGINT NOT NULL,
    job TEXT NOT NULL,
    environment TEXT NOT NULL,
    address TEXT NOT NULL,
    status TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    table_name TEXT NOT NULL,
    operation TEXT NOT NULL,
    table_id TEXT,
    stage_key TEXT,
    base_version BIGINT NOT NULL,
    version BIGINT,
    source_columns JSON NOT NULL,
    state JSON NOT NULL
);
CREATE INDEX load_info_by_stage ON load_info (table_id, job, stage_key, version, load_id);
CREATE INDEX load_info_by_run ON load_info (job_instance_id);
CREATE INDEX load_info_by_address ON load_info (address, status);
CREATE INDEX load_info_by_table ON load_info (table_id, job, version, load_id);

CREATE TABLE load_file (
    load_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    size BIGINT NOT NULL,
    modified_ns BIGINT NOT NULL,
    "rows" BIGINT NOT NULL,
    business_date TEXT,
    marker TEXT,
    digest TEXT,
    length BIGINT,
    head TEXT,
    stamp TEXT,
    start BIGINT,
    original TEXT,
    picked_by TEXT,
    part TEXT,
    is_archived BOOLEAN,
    PRIMARY KEY (load_id, path)
);
CREATE INDEX load_file_by_path ON load_file (path);
CREATE INDEX load_file_by_head ON load_file (head);

-- The files of earlier loads that no longer count as loaded, for as long as the load `removed_by` is in the table.
CREATE TABLE removed_file (
    load_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    removed_by BIGINT NOT NULL,
    PRIMARY KEY (load_id, path, removed_by)
);

CREATE TABLE table_info (
    table_id TEXT NOT NULL,
    address TEXT NOT NULL,
    seen_version BIGINT NOT NULL,
    restores JSON NOT NULL,
    PRIMARY KEY (table_id, address)
);

CREATE TABLE run_request (
    job_instance_id BIGINT NOT NULL PRIMARY KEY,
    command TEXT NOT NULL,
    caller TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    role TEXT,
    idempotency_key TEXT,
    arguments JSON NOT NULL,
    accepted TIMESTAMP NOT NULL,
    starts INTEGER NOT NULL,
    is_open BOOLEAN NOT NULL
);
CREATE INDEX run_request_by_state ON run_request (is_open, accepted);
CREATE INDEX run_request_by_key ON run_request (idempotency_key);

CREATE TABLE api_token (
    hash TEXT NOT NULL PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created TIMESTAMP NOT NULL,
    revoked TIMESTAMP
);

CREATE TABLE schedule_info (
    name TEXT NOT NULL PRIMARY KEY,
    timing TEXT NOT NULL,
    problem TEXT NOT NULL,
    done_until TIMESTAMP NOT NULL,
    job_instance_id BIGINT
);

CREATE TABLE upload_info (
    upload_id BIGINT NOT NULL PRIMARY KEY,
    template TEXT NOT NULL,
    job TEXT NOT NULL,
    environment TEXT NOT NULL,
    file TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    status TEXT NOT NULL,
    message TEXT NOT NULL,
    size BIGINT NOT NULL,
    parameters JSON NOT NULL,
    preview JSON NOT NULL,
    uploaded_by TEXT NOT NULL,
    reviewed_by TEXT NOT NULL,
    uploaded TIMESTAMP NOT NULL,
    reviewed TIMESTAMP
);
CREATE INDEX upload_info_by_content ON upload_info (sha256);
