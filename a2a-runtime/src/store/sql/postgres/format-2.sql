-- Step: adding the inbox, and what replicas tell each other
-- Logical replication refuses to update a table that has no key.
ALTER TABLE a2a_format ADD PRIMARY KEY (version);

-- Each append updates its task. With room in the page, one that only lengthens it touches no index.
ALTER TABLE a2a_tasks SET (fillfactor = 50);

-- The agents that a replica serves, and the time that its clock showed at its last renewal.
ALTER TABLE a2a_replicas ADD COLUMN agents TEXT[] NOT NULL DEFAULT '{}';
ALTER TABLE a2a_replicas ADD COLUMN clock BIGINT NOT NULL DEFAULT 0;

CREATE TABLE a2a_declines (
    replica TEXT NOT NULL REFERENCES a2a_replicas ON DELETE CASCADE,
    task_id TEXT NOT NULL,
    reason  TEXT NOT NULL,
    PRIMARY KEY (replica, task_id)
);
CREATE INDEX a2a_declines_by_task ON a2a_declines (task_id);

CREATE TABLE a2a_signals (
    number  BIGINT GENERATED ALWAYS AS IDENTITY,
    task_id TEXT NOT NULL,
    sent    BIGINT NOT NULL,
    name    TEXT NOT NULL,
    id      TEXT,
    value   TEXT NOT NULL,
    PRIMARY KEY (task_id, number)
);

-- Some hosts grant every new table to roles that strangers can use. With no policy, only the
-- tables' owner sees a row.
ALTER TABLE a2a_format ENABLE ROW LEVEL SECURITY;
ALTER TABLE a2a_tasks ENABLE ROW LEVEL SECURITY;
ALTER TABLE a2a_entries ENABLE ROW LEVEL SECURITY;
ALTER TABLE a2a_counts ENABLE ROW LEVEL SECURITY;
ALTER TABLE a2a_signals ENABLE ROW LEVEL SECURITY;
ALTER TABLE a2a_webhooks ENABLE ROW LEVEL SECURITY;
ALTER TABLE a2a_replicas ENABLE ROW LEVEL SECURITY;
ALTER TABLE a2a_declines ENABLE ROW LEVEL SECURITY;

-- Sets due_at anew for those of these tasks that are idle, which ends a claim. The caller holds
-- their locks. As a statement of its own, it sees a signal that came while the caller waited.
CREATE FUNCTION a2a_reschedule(ids TEXT[]) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    UPDATE a2a_tasks t
    SET due_at = coalesce((SELECT 0 FROM a2a_signals WHERE task_id = t.id LIMIT 1), wake_at)
    WHERE id = ANY (ids) AND (running = 0) IS TRUE;
END $$;

CREATE FUNCTION a2a_signalled() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM a2a_reschedule(ARRAY[new.task_id]);
    RETURN NULL;
END $$;
CREATE TRIGGER a2a_signalled AFTER INSERT ON a2a_signals
    FOR EACH ROW EXECUTE FUNCTION a2a_signalled();

CREATE FUNCTION a2a_forget_wakeups() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM a2a_signals WHERE task_id = old.id;
    DELETE FROM a2a_declines WHERE task_id = old.id;
    RETURN NULL;
END $$;
-- A task that has ended has already lost these rows.
CREATE TRIGGER a2a_forget_wakeups AFTER DELETE ON a2a_tasks FOR EACH ROW
    WHEN (old.state IN ('working', 'input-required', 'auth-required'))
    EXECUTE FUNCTION a2a_forget_wakeups();

-- For each row, a count would be updated again and again in one transaction, which takes quadratic
-- time. Counts are also locked in the order that a2a_append has, so that the two cannot deadlock.
DROP TRIGGER a2a_forget ON a2a_tasks;
CREATE OR REPLACE FUNCTION a2a_forget() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    ids TEXT[] := ARRAY(SELECT id FROM gone);
    left_over RECORD;
BEGIN
    DELETE FROM a2a_entries WHERE task_id = ANY (ids);
    DELETE FROM a2a_webhooks WHERE task_id = ANY (ids);
    FOR left_over IN
        INSERT INTO a2a_counts
        SELECT context_id, owner, agent, -count(*)
        FROM (SELECT context_id, owner, agent FROM gone
              UNION ALL SELECT '', owner, agent FROM gone WHERE owner <> '') k
        GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
        ON CONFLICT (context_id, owner, agent)
        DO UPDATE SET tasks = a2a_counts.tasks + excluded.tasks
        RETURNING *
    LOOP
        IF left_over.tasks <= 0 THEN
            DELETE FROM a2a_counts WHERE context_id = left_over.context_id
                AND owner = left_over.owner AND agent = left_over.agent;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;
CREATE TRIGGER a2a_forget AFTER DELETE ON a2a_tasks REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION a2a_forget();

DROP FUNCTION a2a_append;

-- A group of appends as one statement, so that a paused replica never holds a lock. The appends
-- are numbered from 1, and each entry, signal and webhook names its own. It returns the appends that were
-- refused, each with the task that has its retry key.
CREATE FUNCTION a2a_append(
    me TEXT,
    ids TEXT[], agents TEXT[], owners TEXT[], contexts TEXT[], tapes TEXT[], fixed_tapes BIGINT[],
    skills TEXT[], created_ats BIGINT[], retry_keys TEXT[], states TEXT[], updated_ats BIGINT[],
    counts BIGINT[], firsts BIGINT[], pushes BOOLEAN[], ends BOOLEAN[],
    runnings BIGINT[], wake_ats BIGINT[],
    entry_appends BIGINT[], entry_offsets BIGINT[], entry_ats BIGINT[], entry_kinds TEXT[],
    entry_bodies TEXT[], entry_paths TEXT[],
    signal_appends BIGINT[], signal_numbers BIGINT[],
    webhook_appends BIGINT[], webhook_ids TEXT[], webhook_configs TEXT[], webhook_secrets TEXT[],
    webhook_legacies BIGINT[]
) RETURNS TABLE (refused BIGINT, original TEXT)
-- Its joins are among the rows of one group, which a nested loop would pair each with each.
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan
SET enable_hashjoin = on SET enable_nestloop = off AS $$
DECLARE
    accepted_appends BIGINT[];
    accepted_starts BIGINT[];
    grown_ids TEXT[];
    pushed_ids TEXT[];
    ended_ids TEXT[];
    idle_ids TEXT[];
BEGIN
    WITH a AS (
        -- In FROM, each array would first be copied to a table of its own.
        SELECT generate_series(1, cardinality(ids)::BIGINT) AS n, unnest(ids) AS id,
               unnest(agents) AS agent, unnest(owners) AS owner, unnest(contexts) AS context_id,
               unnest(tapes) AS tape, unnest(fixed_tapes) AS fixed_tape, unnest(skills) AS skill,
               unnest(created_ats) AS created, unnest(retry_keys) AS retry_key,
               unnest(states) AS state, unnest(updated_ats) AS updated, unnest(counts) AS count,
               unnest(firsts) AS first, unnest(pushes) AS pushed, unnest(ends) AS ended,
               unnest(runnings) AS running, unnest(wake_ats) AS wake_at
    ), made AS (
        -- Every replica takes its keys in one order, so that two groups cannot deadlock on them.
        INSERT INTO a2a_tasks (id, agent, owner, context_id, tape, fixed_tape, skill, created,
                               retry_key, state, updated, length, runner, running, wake_at, due_at)
        SELECT id, agent, owner, context_id, tape, fixed_tape, skill, created,
               retry_key, state, updated, count, me, coalesce(running, 1), wake_at, wake_at
        FROM a WHERE first = 0 ORDER BY retry_key
        ON CONFLICT DO NOTHING RETURNING id, agent, owner, context_id
    ), grown AS (
        UPDATE a2a_tasks t
        SET length = t.length + a.count, state = coalesce(a.state, t.state),
            updated = coalesce(a.updated, t.updated), runner = me,
            running = coalesce(a.running, t.running), due_at = NULL,
            wake_at = CASE WHEN a.running IS NULL THEN t.wake_at ELSE a.wake_at END
        FROM a
        -- ANY finds the tasks by their key, where a join that was planned for a small table reads
        -- all of it. `|| ''` and IS TRUE each keep the planner from using an index for the rest.
        WHERE t.id = ANY (ids) AND t.id || '' = a.id AND a.first IS DISTINCT FROM 0
          AND (t.agent = a.agent AND t.owner = a.owner AND t.length = coalesce(a.first, t.length)
               AND t.state IN ('working', 'input-required', 'auth-required')) IS TRUE
        RETURNING a.n, a.id, a.agent, a.owner, t.length - a.count AS start, a.pushed, a.ended,
                  t.running = 0 AND NOT a.ended AS idle
    ), accepted AS (
        SELECT * FROM grown
        UNION ALL
        SELECT n, id, agent, owner, 0, false, false, false
        FROM a WHERE first = 0 AND id IN (SELECT id FROM made)
    ), written AS (
        INSERT INTO a2a_entries
        SELECT accepted.id, accepted.start + e.place, accepted.agent, accepted.owner,
               e.at, e.kind, e.body, e.path
        FROM (SELECT unnest(entry_appends) AS n, unnest(entry_offsets) AS place,
                     unnest(entry_ats) AS at, unnest(entry_kinds) AS kind,
                     unnest(entry_bodies) AS body, unnest(entry_paths) AS path) e
        JOIN accepted USING (n)
    ), counted AS (
        INSERT INTO a2a_counts
        SELECT context_id, owner, agent, count(*)
        FROM (SELECT context_id, owner, agent FROM made
              UNION ALL SELECT '', owner, agent FROM made WHERE owner <> '') k
        GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
        ON CONFLICT (context_id, owner, agent)
        DO UPDATE SET tasks = a2a_counts.tasks + excluded.tasks
    )
    SELECT array_agg(n), array_agg(start),
           array_agg(id) FILTER (WHERE start > 0), array_agg(id) FILTER (WHERE pushed),
           array_agg(id) FILTER (WHERE ended), array_agg(id) FILTER (WHERE idle)
    INTO accepted_appends, accepted_starts, grown_ids, pushed_ids, ended_ids, idle_ids
    FROM accepted;

    FOR i IN 1 .. cardinality(signal_appends) LOOP
        IF signal_appends[i] = ANY (accepted_appends) THEN
            DELETE FROM a2a_signals
            WHERE task_id = ids[signal_appends[i]] AND number = signal_numbers[i];
        END IF;
    END LOOP;
    IF ended_ids IS NOT NULL THEN
        DELETE FROM a2a_signals WHERE task_id = ANY (ended_ids);
        DELETE FROM a2a_declines WHERE task_id = ANY (ended_ids);
    END IF;
    IF idle_ids IS NOT NULL THEN
        PERFORM a2a_reschedule(idle_ids);
    END IF;

    -- A statement of its own, to see a webhook that was added while we waited for its task.
    UPDATE a2a_webhooks w SET target = (SELECT length FROM a2a_tasks WHERE id = w.task_id)
    WHERE w.task_id = ANY (pushed_ids);

    IF cardinality(webhook_appends) > 0 THEN
        INSERT INTO a2a_webhooks (task_id, id, agent, owner, config, secret, legacy, cursor, target)
        SELECT ids[n], w.id, agents[n], owners[n], w.config, w.secret, w.legacy,
               start, start + counts[n]
        FROM unnest(webhook_appends, webhook_ids, webhook_configs, webhook_secrets, webhook_legacies)
            AS w(n, id, config, secret, legacy)
        JOIN unnest(accepted_appends, accepted_starts) AS accepted(n, start) USING (n)
        ON CONFLICT (task_id, id)
        DO UPDATE SET config = excluded.config, secret = excluded.secret, legacy = excluded.legacy;
    END IF;

    -- A lone replica would only wake its own listener. A replica has its row before it reads a task.
    IF EXISTS (SELECT FROM a2a_replicas WHERE id <> me) THEN
        -- A notification holds at most 8000 bytes.
        PERFORM pg_notify('a2a', me || ' ' || array_to_string(grown_ids[i : i + 199], ' '))
        FROM generate_series(1, cardinality(grown_ids), 200) i;
    END IF;

    IF cardinality(accepted_appends) IS DISTINCT FROM cardinality(ids) THEN
        RETURN QUERY
        SELECT a.n, (SELECT id FROM a2a_tasks t WHERE t.retry_key = a.retry_key AND t.id <> a.id)
        FROM unnest(ids, retry_keys) WITH ORDINALITY AS a(id, retry_key, n)
        WHERE a.n <> ALL (coalesce(accepted_appends, '{}'));
    END IF;
END $$;
