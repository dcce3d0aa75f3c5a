-- How many tasks a context has. The context '' counts all of an owner's.
CREATE TABLE a2a_counts (
    context_id TEXT NOT NULL,
    owner      TEXT NOT NULL,
    agent      TEXT NOT NULL,
    tasks      BIGINT NOT NULL,
    PRIMARY KEY (context_id, owner, agent)
);

CREATE TABLE a2a_replicas (id TEXT NOT NULL PRIMARY KEY, expires BIGINT NOT NULL);

CREATE UNIQUE INDEX a2a_tasks_by_retry ON a2a_tasks (retry_key) WHERE retry_key IS NOT NULL;

CREATE FUNCTION a2a_now() RETURNS BIGINT LANGUAGE sql STABLE
    AS 'SELECT (extract(epoch FROM statement_timestamp()) * 1e6)::BIGINT';

CREATE FUNCTION a2a_forget() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM a2a_entries WHERE task_id = old.id;
    DELETE FROM a2a_webhooks WHERE task_id = old.id;
    UPDATE a2a_counts SET tasks = tasks - 1
        WHERE context_id IN (old.context_id, '') AND owner = old.owner AND agent = old.agent;
    DELETE FROM a2a_counts
        WHERE context_id IN (old.context_id, '') AND owner = old.owner AND agent = old.agent AND tasks = 0;
    RETURN NULL;
END $$;
CREATE TRIGGER a2a_forget AFTER DELETE ON a2a_tasks FOR EACH ROW EXECUTE FUNCTION a2a_forget();

-- A group of appends as one statement, so that a paused replica never holds a lock. It returns
-- the appends that were refused, each with the task that has its retry key.
CREATE FUNCTION a2a_append(
    me TEXT,
    ids TEXT[], agents TEXT[], owners TEXT[], contexts TEXT[], tapes TEXT[], fixeds BIGINT[],
    skills TEXT[], createds BIGINT[], retry_keys TEXT[], states TEXT[], updateds BIGINT[],
    counts BIGINT[], firsts BIGINT[], pusheds BIGINT[],
    entry_appends BIGINT[], entry_offsets BIGINT[], entry_ats BIGINT[], entry_kinds TEXT[], entry_bodies TEXT[]
) RETURNS TABLE (refused BIGINT, original TEXT) LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    accepted BIGINT[];
    grown_ids TEXT[];
    pushed_ids TEXT[];
BEGIN
    WITH a AS (
        SELECT * FROM unnest(ids, agents, owners, contexts, tapes, fixeds, skills, createds,
                             retry_keys, states, updateds, counts, firsts, pusheds)
        WITH ORDINALITY AS a(id, agent, owner, context_id, tape, fixed_tape, skill, created,
                             retry_key, state, updated, count, first, pushed, n)
    ), made AS (
        INSERT INTO a2a_tasks
        SELECT id, agent, owner, context_id, tape, fixed_tape, skill, created, retry_key, state, updated, count, me
        FROM a WHERE first = 0 ORDER BY retry_key
        ON CONFLICT DO NOTHING RETURNING id, agent, owner, context_id
    ), grown AS (
        UPDATE a2a_tasks t
        SET length = t.length + a.count, state = coalesce(a.state, t.state),
            updated = coalesce(a.updated, t.updated), runner = me
        FROM a
        -- IS TRUE hides the rest from the planner, which could else pick a worse index than the key.
        WHERE t.id = a.id AND a.first IS DISTINCT FROM 0
          AND (t.agent = a.agent AND t.owner = a.owner AND t.length = coalesce(a.first, t.length)
               AND t.state IN ('working', 'input-required', 'auth-required')) IS TRUE
        RETURNING a.n, a.id, a.agent, a.owner, t.length - a.count AS start, a.pushed
    ), won AS (
        SELECT * FROM grown
        UNION ALL SELECT a.n, a.id, a.agent, a.owner, 0, 0 FROM a WHERE first = 0 AND id IN (SELECT id FROM made)
    ), written AS (
        INSERT INTO a2a_entries
        SELECT won.id, won.start + e.place, won.agent, won.owner, e.at, e.kind, e.body
        FROM unnest(entry_appends, entry_offsets, entry_ats, entry_kinds, entry_bodies) AS e(n, place, at, kind, body)
        JOIN won USING (n)
    ), counted AS (
        INSERT INTO a2a_counts
        SELECT context_id, owner, agent, count(*)
        FROM (SELECT context_id, owner, agent FROM made UNION ALL SELECT '', owner, agent FROM made WHERE owner <> '') k
        GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
        ON CONFLICT (context_id, owner, agent) DO UPDATE SET tasks = a2a_counts.tasks + excluded.tasks
    )
    SELECT array_agg(n), array_agg(id) FILTER (WHERE start > 0), array_agg(id) FILTER (WHERE pushed = 1)
    INTO accepted, grown_ids, pushed_ids FROM won;

    -- A statement of its own, to see a webhook that was added while we waited for its task.
    UPDATE a2a_webhooks w SET target = (SELECT length FROM a2a_tasks WHERE id = w.task_id)
    WHERE w.task_id = ANY (pushed_ids);

    PERFORM pg_notify('a2a', me || ' ' || array_to_string(grown_ids[i : i + 199], ' '))
    FROM generate_series(1, cardinality(grown_ids), 200) i;

    IF cardinality(accepted) IS DISTINCT FROM cardinality(ids) THEN
        RETURN QUERY
        SELECT a.n, (SELECT id FROM a2a_tasks t WHERE t.retry_key = a.retry_key AND t.id <> a.id)
        FROM unnest(ids, retry_keys) WITH ORDINALITY AS a(id, retry_key, n)
        WHERE a.n <> ALL (coalesce(accepted, '{}'));
    END IF;
END $$;
