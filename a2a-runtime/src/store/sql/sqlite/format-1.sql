-- How many tasks a context has. The context '' counts all of an owner's.
CREATE TABLE a2a_counts (
    context_id TEXT NOT NULL,
    owner      TEXT NOT NULL,
    agent      TEXT NOT NULL,
    tasks      BIGINT NOT NULL,
    PRIMARY KEY (context_id, owner, agent)
) WITHOUT ROWID;

CREATE TRIGGER a2a_forget AFTER DELETE ON a2a_tasks BEGIN
    DELETE FROM a2a_entries WHERE task_id = old.id;
    DELETE FROM a2a_webhooks WHERE task_id = old.id;
    UPDATE a2a_counts SET tasks = tasks - 1
        WHERE context_id IN (old.context_id, '') AND owner = old.owner AND agent = old.agent;
    DELETE FROM a2a_counts
        WHERE context_id IN (old.context_id, '') AND owner = old.owner AND agent = old.agent AND tasks = 0;
END;

-- For people: SELECT kind, text FROM tapes WHERE tape = '...';
CREATE VIEW tapes AS
SELECT t.agent, t.owner, t.tape, t.context_id, e.task_id, e.seq,
       strftime('%Y-%m-%d %H:%M:%f', e.at / 1e6, 'unixepoch') AS at,
       e.kind,
       coalesce(
           (SELECT group_concat(value, char(10)) FROM json_tree(e.body)
               WHERE key = 'text' AND e.kind IN ('message', 'chunk', 'artifact', 'status')),
           json_extract(e.body, '$.status.state'),
           json_extract(e.body, '$.message.message.parts'),
           json_extract(e.body, '$.artifact.parts'),
           json_extract(e.body, '$.' || e.kind)
       ) AS text,
       e.body
FROM a2a_tasks t JOIN a2a_entries e ON e.task_id = t.id
ORDER BY t.created, e.seq;
