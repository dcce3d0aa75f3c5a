-- Step: adding the inbox
CREATE TABLE a2a_signals (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    sent    BIGINT NOT NULL,
    name    TEXT NOT NULL,
    id      TEXT,
    value   TEXT NOT NULL
);
CREATE INDEX a2a_signals_by_task ON a2a_signals (task_id);

CREATE TRIGGER a2a_signalled AFTER INSERT ON a2a_signals BEGIN
    UPDATE a2a_tasks SET due_at = 0 WHERE id = new.task_id AND running = 0;
END;

CREATE TRIGGER a2a_forget_signals AFTER DELETE ON a2a_tasks BEGIN
    DELETE FROM a2a_signals WHERE task_id = old.id;
END;

-- Step: adding the journal
-- The latest chunks of running tasks, until they have their row in a2a_entries. See journal.rs.
CREATE TABLE a2a_journal (number INTEGER PRIMARY KEY, body TEXT NOT NULL);
