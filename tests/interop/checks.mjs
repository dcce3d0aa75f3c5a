// What a JavaScript client of either protocol generation must be able to do with the agent.
//
// A check takes an adapter over one SDK, with `send(text, ids)`, `get(id)` and `cancel(id)`,
// the generators `stream(text)` and `subscribe(id)`, and the SDK's error classes in `errors`.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

const CHECK_TIMEOUT_MS = 30_000;
const WHOLE_ANSWER = "one two three";

const textOf = (holder) => (holder?.parts ?? []).map((part) => part.text ?? "").join("");

/** One view of a task, message or update that an SDK decoded, as JSON of either generation. */
export function view(kind, body) {
  return {
    kind,
    body,
    taskId: kind === "task" ? body.id : body.taskId,
    contextId: body.contextId,
    state: body.status?.state.replace("TASK_STATE_", "").toLowerCase().replace("_", "-"),
    statusText: textOf(body.status?.message),
    answers: (body.artifacts ?? []).map(textOf),
  };
}

export function fetchWithToken(url, init = {}) {
  const headers = new Headers(init.headers);
  const token = process.env.A2A_BEARER_TOKEN;
  if (token) headers.set("Authorization", `Bearer ${token}`);
  return fetch(url, { ...init, headers });
}

/** The SDKs resolve the card's path against the base URL, so it has to end in a slash. */
export function baseUrl() {
  const url = process.argv[2];
  assert.ok(url, "pass the agent's base URL as the first argument");
  return url.endsWith("/") ? url : `${url}/`;
}

async function collect(events) {
  const all = [];
  for await (const event of events) all.push(event);
  return all;
}

async function next(events) {
  const { done, value } = await events.next();
  assert.ok(!done, "the stream ended early");
  return value;
}

const artifactUpdates = (events) =>
  events.filter((event) => event.kind === "artifact-update").map((event) => event.body);

function assertAnswer(task, answer) {
  assert.deepEqual([task.kind, task.state, task.answers], ["task", "completed", [answer]]);
}

export const commonChecks = {
  async blocking_send(agent) {
    const text = "Grüße, 世界 🌍\nsecond line";
    assertAnswer(await agent.send(text), text);
  },

  async streamed_answer(agent) {
    const events = await collect(agent.stream("stream"));
    assert.equal(events[0].kind, "task");
    assert.equal(events.at(-1).state, "completed");

    const updates = artifactUpdates(events);
    assert.equal(new Set(updates.map((update) => update.artifact.artifactId)).size, 1);
    const chunks = updates.slice(0, -1);
    assert.equal(chunks.map((chunk) => textOf(chunk.artifact)).join(""), WHOLE_ANSWER);
    assert.equal(textOf(updates.at(-1).artifact), agent.speaks03 ? "" : WHOLE_ANSWER);
    assert.deepEqual(
      updates.map(({ append = false, lastChunk = false }) => [append, lastChunk]),
      [...chunks.map((_, index) => [index > 0, false]), [agent.speaks03, true]],
    );
    assertAnswer(await agent.get(events[0].taskId), WHOLE_ANSWER);
  },

  async conversation(agent) {
    const { contextId } = await agent.send("alpha");
    await agent.send("beta", { contextId });
    const recalled = await agent.send("recall", { contextId });
    assertAnswer(recalled, "alpha|beta");
    assert.equal(recalled.contextId, contextId);
  },

  async question(agent) {
    const blocking = await agent.send("ask");
    const streamed = (await collect(agent.stream("ask"))).at(-1);
    for (const { state, statusText, taskId, contextId } of [blocking, streamed]) {
      assert.deepEqual([state, statusText], ["input-required", "Which city?"]);
      const done = await agent.send("Oslo", { taskId, contextId });
      assertAnswer(done, "Weather in Oslo");
      assert.equal(done.taskId, taskId);
    }
  },

  async direct_message(agent) {
    const reply = await agent.send("direct");
    assert.deepEqual([reply.kind, textOf(reply.body)], ["message", "hello"]);
  },

  async direct_message_streamed(agent) {
    const last = (await collect(agent.stream("direct"))).at(-1);
    assert.deepEqual([last.state, last.statusText], ["completed", "hello"]);
  },

  async failure(agent) {
    assert.equal((await agent.send("fail")).state, "failed");
  },

  async get_task(agent) {
    const task = await agent.get((await agent.send("keep this")).taskId);
    assertAnswer(task, "keep this");
    assert.equal(textOf(task.body.history[0]), "keep this");
  },

  async subscribe_and_cancel(agent) {
    const sent = agent.stream("hang");
    let event = await next(sent);
    while (event.statusText !== "waiting") event = await next(sent);

    const subscription = agent.subscribe(event.taskId);
    const snapshot = await next(subscription);
    assert.deepEqual([snapshot.kind, snapshot.state], ["task", "working"]);

    assert.equal((await agent.cancel(event.taskId)).state, "canceled");
    for (const stream of [sent, subscription]) {
      assert.equal((await collect(stream)).at(-1).state, "canceled");
    }
    assert.equal((await agent.get(event.taskId)).state, "canceled");
  },

  async typed_errors(agent) {
    const { TaskNotFoundError, TaskNotCancelableError } = agent.errors;
    const taskId = randomUUID();
    await assert.rejects(agent.get(taskId), TaskNotFoundError);
    await assert.rejects(agent.cancel(taskId), TaskNotFoundError);
    await assert.rejects(agent.send("hi", { taskId }), TaskNotFoundError);
    const done = await agent.send("done");
    await assert.rejects(agent.cancel(done.taskId), TaskNotCancelableError);
  },

  async typed_stream_error(agent) {
    // The 0.3 SDK wraps an error that arrives as an event.
    await assert.rejects(
      collect(agent.subscribe(randomUUID())),
      (error) => [error, error.cause].some((e) => e instanceof agent.errors.TaskNotFoundError),
    );
  },

  async slow_blocking(agent) {
    assertAnswer(await agent.send("slow"), "finally");
  },

  async slow_streamed(agent) {
    const events = await collect(agent.stream("slow"));
    assert.equal(events.at(-1).state, "completed");
    assert.equal(textOf(artifactUpdates(events).at(-1).artifact), "finally");
  },
};

/**
 * Runs the checks concurrently, then exits with 0 if all of them passed.
 * `A2A_INTEROP_SKIP` holds comma-separated names of checks to leave out.
 */
export async function runChecks(agent, checks) {
  const skipped = (process.env.A2A_INTEROP_SKIP ?? "").split(",");
  const run = async ([name, check]) => {
    if (skipped.includes(name)) return console.log(`skip ${name}`);
    const deadline = sleep(CHECK_TIMEOUT_MS).then(() => assert.fail("timed out"));
    try {
      await Promise.race([check(agent), deadline]);
      console.log(`ok   ${name}`);
    } catch (error) {
      console.error(`FAIL ${name}\n`, error);
      process.exitCode = 1;
    }
  };
  await Promise.all(Object.entries(checks).map(run));
  // A stream that a failed check left open would keep the process alive.
  process.exit();
}
