-- No step rewrites a table, so a migration takes about as long as reading the tasks a few times.

-- Step: adding columns
-- Where in the handler an entry was written. NULL is the root.
ALTER TABLE a2a_entries ADD COLUMN path TEXT;
-- Set if the row holds a run of chunks, whose last has the row's seq: the JSON object
-- {"since": the time of the first, "bytes": [the length of each]}.
ALTER TABLE a2a_entries ADD COLUMN pieces TEXT;
-- Whether a process runs the task, and if none does, when its timer ends.
ALTER TABLE a2a_tasks ADD COLUMN running BIGINT NOT NULL DEFAULT 0;
ALTER TABLE a2a_tasks ADD COLUMN wake_at BIGINT;
-- When to hand out an idle task: 0 if it has a signal, else wake_at, or when a claim on it lapses.
-- Each append sets it anew, and so does the trigger a2a_signalled.
ALTER TABLE a2a_tasks ADD COLUMN due_at BIGINT;
UPDATE a2a_tasks SET running = 1 WHERE state = 'working';

-- Step: indexing the running tasks
CREATE INDEX a2a_tasks_running ON a2a_tasks (agent) WHERE running = 1;

-- Step: indexing the timers
CREATE INDEX a2a_tasks_due ON a2a_tasks (agent, due_at) WHERE due_at IS NOT NULL;
-- Adding 0 gives it an order of its own, so that the planner cannot take one for the other.
CREATE INDEX a2a_tasks_due_by_owner ON a2a_tasks (agent, owner, (due_at + 0)) WHERE due_at IS NOT NULL;

-- Step: indexing the tasks that retention spares
DROP INDEX a2a_tasks_working;
-- IS TRUE keeps the planner from using it in place of the two above, past every task that sleeps.
CREATE INDEX a2a_tasks_busy ON a2a_tasks (agent, context_id)
    WHERE (state = 'working' OR running = 1 OR due_at IS NOT NULL) IS TRUE;
