DROP FUNCTION a2a_append;

-- A group of appends as one statement, so that a paused replica never holds a lock. The appends
-- are numbered from 1, and each entry and webhook names its own. It returns the appends that were
-- refused, each with the task that has its retry key.
CREATE FUNCTION a2a_append(
    me TEXT,
    ids TEXT[], agents TEXT[], owners TEXT[], contexts TEXT[], tapes TEXT[], fixed_tapes BIGINT[],
    skills TEXT[], created_ats BIGINT[], retry_keys TEXT[], states TEXT[], updated_ats BIGINT[],
    counts BIGINT[], firsts BIGINT[], pushes BOOLEAN[],
    entry_appends BIGINT[], entry_offsets BIGINT[], entry_ats BIGINT[], entry_kinds TEXT[],
    entry_bodies TEXT[],
    webhook_appends BIGINT[], webhook_ids TEXT[], webhook_configs TEXT[], webhook_secrets TEXT[],
    webhook_legacies BIGINT[]
) RETURNS TABLE (refused BIGINT, original TEXT)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    accepted_appends BIGINT[];
    accepted_starts BIGINT[];
    grown_ids TEXT[];
    pushed_ids TEXT[];
BEGIN
    WITH a AS (
        SELECT * FROM unnest(ids, agents, owners, contexts, tapes, fixed_tapes, skills, created_ats,
                             retry_keys, states, updated_ats, counts, firsts, pushes)
        WITH ORDINALITY AS a(id, agent, owner, context_id, tape, fixed_tape, skill, created,
                             retry_key, state, updated, count, first, pushed, n)
    ), made AS (
        -- Every replica takes its keys in one order, so that two groups cannot deadlock on them.
        INSERT INTO a2a_tasks (id, agent, owner, context_id, tape, fixed_tape, skill, created,
                               retry_key, state, updated, length, runner)
        SELECT id, agent, owner, context_id, tape, fixed_tape, skill, created,
               retry_key, state, updated, count, me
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
    ), accepted AS (
        SELECT * FROM grown
        UNION ALL
        SELECT n, id, agent, owner, 0, false FROM a WHERE first = 0 AND id IN (SELECT id FROM made)
    ), written AS (
        INSERT INTO a2a_entries
        SELECT accepted.id, accepted.start + e.place, accepted.agent, accepted.owner,
               e.at, e.kind, e.body
        FROM unnest(entry_appends, entry_offsets, entry_ats, entry_kinds, entry_bodies)
            AS e(n, place, at, kind, body)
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
           array_agg(id) FILTER (WHERE start > 0), array_agg(id) FILTER (WHERE pushed)
    INTO accepted_appends, accepted_starts, grown_ids, pushed_ids FROM accepted;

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

    -- A notification holds at most 8000 bytes.
    PERFORM pg_notify('a2a', me || ' ' || array_to_string(grown_ids[i : i + 199], ' '))
    FROM generate_series(1, cardinality(grown_ids), 200) i;

    IF cardinality(accepted_appends) IS DISTINCT FROM cardinality(ids) THEN
        RETURN QUERY
        SELECT a.n, (SELECT id FROM a2a_tasks t WHERE t.retry_key = a.retry_key AND t.id <> a.id)
        FROM unnest(ids, retry_keys) WITH ORDINALITY AS a(id, retry_key, n)
        WHERE a.n <> ALL (coalesce(accepted_appends, '{}'));
    END IF;
END $$;
