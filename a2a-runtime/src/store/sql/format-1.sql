-- Times are microseconds since 1970. An anonymous owner is ''.
CREATE TABLE a2a_tasks (
    id         TEXT NOT NULL PRIMARY KEY,
    agent      TEXT NOT NULL,
    owner      TEXT NOT NULL,
    context_id TEXT NOT NULL,
    tape       TEXT NOT NULL,
    fixed_tape BIGINT NOT NULL,
    skill      TEXT NOT NULL,
    created    BIGINT NOT NULL,
    retry_key  TEXT,
    -- The rest follows from the log, and is kept here to be searched.
    state      TEXT NOT NULL,
    updated    BIGINT NOT NULL,
    length     BIGINT NOT NULL,
    -- The replica that last wrote to the task.
    runner     TEXT
);
CREATE INDEX a2a_tasks_by_start ON a2a_tasks (context_id, owner, agent, created);
CREATE INDEX a2a_tasks_by_status ON a2a_tasks (context_id, owner, agent, updated, state);
CREATE INDEX a2a_tasks_by_tape ON a2a_tasks (tape, owner, agent, created) WHERE fixed_tape = 1;
CREATE INDEX a2a_tasks_by_tape_status ON a2a_tasks (tape, owner, agent, updated) WHERE fixed_tape = 1;
CREATE INDEX a2a_tasks_by_owner ON a2a_tasks (owner, agent, updated, state) WHERE owner <> '';
CREATE INDEX a2a_tasks_working ON a2a_tasks (agent, context_id) WHERE state = 'working';

CREATE TABLE a2a_entries (
    task_id TEXT NOT NULL,
    seq     BIGINT NOT NULL,
    agent   TEXT NOT NULL,
    owner   TEXT NOT NULL,
    at      BIGINT NOT NULL,
    kind    TEXT NOT NULL,
    body    TEXT NOT NULL,
    PRIMARY KEY (task_id, seq)
);

-- A webhook has something to deliver while its cursor is short of its target.
CREATE TABLE a2a_webhooks (
    task_id    TEXT NOT NULL,
    id         TEXT NOT NULL,
    agent      TEXT NOT NULL,
    owner      TEXT NOT NULL,
    config     TEXT NOT NULL,
    -- The config with its token and credentials, until delivery ends.
    secret     TEXT,
    legacy     BIGINT NOT NULL,
    cursor     BIGINT NOT NULL,
    target     BIGINT NOT NULL,
    failures   BIGINT NOT NULL DEFAULT 0,
    not_before BIGINT NOT NULL DEFAULT 0,
    claim      BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (task_id, id)
);
CREATE INDEX a2a_webhooks_due ON a2a_webhooks (agent, not_before) WHERE cursor < target;
