// A task's log as a timeline.

import { badge, el, json, partViews, stateWord, terms } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Summary } from "./tasks.js" */
/**
 * Times are in microseconds.
 * @typedef {[kind: string, name: string, occurrence: number]} Segment
 * @typedef {{ at: number, path?: Segment[], record: Record<string, any> }} Entry
 * @typedef {{ title: Child, tone?: string, since?: number, body?: Child[] }} Row
 */

/** @param {number} micros */
function duration(micros) {
  if (micros < 1e6) return `${(micros / 1e3).toFixed(micros < 1e4 ? 1 : 0)} ms`;
  const seconds = micros / 1e6;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** @param {number} micros */
export const clock = (micros) => new Date(micros / 1e3).toLocaleTimeString([], { hourCycle: "h23" });

/** Why a process let go of a task. @type {Record<string, string>} */
const RELEASES = {
  unstarted: "Left for another replica",
  stopped: "Stopped by a shutdown",
  declined: "Declined by a replica whose code does not match",
  crashed: "Stopped by a crash",
};
/** Entries that only the runtime has a use for. */
const BOOKKEEPING = ["suspended", "chat", "tool_start", "outline"];

/** @param {Segment} segment */
const named = ([, name, occurrence]) => (occurrence > 1 ? `${name} (${occurrence})` : name);

/** The branches and retries around an entry. @param {Segment[]} path */
function place(path) {
  const around = path.filter(([kind]) => ["branch", "retry"].includes(kind));
  return around.map(named).join(" › ");
}

/** @param {Entry[]} entries @returns {(Row & { at: number, place: string })[]} */
function rows(entries) {
  /** Tool calls by id. @type {Map<string, { name: string, at: number }>} */
  const tools = new Map();
  /** Streamed text by artifact, so that its chunks make one row. @type {Map<string, HTMLElement>} */
  const streams = new Map();
  /** When each wait began, by its path. @type {Map<string, number>} */
  const waits = new Map();
  /** The time of each branch's latest entry since the handler last started. @type {Map<string, number>} */
  const latest = new Map();
  let started = 0;
  let isRunning = false;

  /** @type {Record<string, (fact: any, at: number, path: Segment[]) => Row | undefined>} */
  const kinds = {
    message: ({ message }) => ({ title: "Message", tone: "caller", body: partViews(message.parts) }),
    // After a wait or a release, the row before says why it goes on.
    resumed: () => (isRunning ? { title: "Resumed after a crash", tone: "input-required" } : undefined),
    released: ({ reason }) => ({ title: RELEASES[reason] ?? reason, tone: "input-required" }),
    wait: ({ until }, at, path) => {
      const action = path[path.length - 1];
      waits.set(String(path), at);
      const length = until && duration(until - at);
      if (action[0] === "sleep") return { title: `Sleep ${named(action)} for ${length}`, tone: "work" };
      return { title: `Wait for ${named(action)}${length ? `, within ${length}` : ""}`, tone: "work" };
    },
    woke: ({ signal }, _, path) => {
      const action = path[path.length - 1];
      const ending = action[0] === "sleep" ? "Woke from" : signal === undefined ? "Expired:" : "Got";
      return { title: `${ending} ${named(action)}`, tone: "work", since: waits.get(String(path)) };
    },
    signal: ({ name, value }) => ({ title: `Signal ${name}`, tone: "caller", body: [json(value)] }),
    abandoned: (_, __, path) => ({ title: `Dropped ${named(path[path.length - 1])}` }),
    status: ({ state, message, cause }) => ({
      title: badge(state),
      tone: stateWord(state),
      body: [...partViews(message?.parts), cause && el("div", "cause", el("b", "", "Cause"), el("pre", "", cause))],
    }),
    chunk: ({ artifact, text, append }) => {
      const open = append && streams.get(artifact);
      if (open) return void open.append(text);
      streams.set(artifact, el("p", "text", text));
      return { title: `Streamed ${artifact}`, body: [streams.get(artifact)] };
    },
    close: ({ artifact }) => ({ title: `Closed ${artifact}` }),
    artifact: ({ id, parts }) => ({ title: `Artifact ${id}`, body: partViews(parts) }),
    note: (value) => ({ title: "Note", body: [json(value)] }),
    anchor: (text) => ({ title: "Anchor", body: partViews([{ text }]) }),
    tool_call: ({ id, name, arguments: given }, at) => {
      tools.set(id, { name, at });
      return { title: `Tool call ${name}`, tone: "work", body: [el("pre", "", given)] };
    },
    tool_result: ({ id, output, files, is_error: failed }) => {
      const call = tools.get(id);
      return {
        title: `Tool ${failed ? "failure" : "result"} ${call?.name ?? id}`,
        tone: failed ? "failed" : "work",
        since: call?.at,
        body: [el("pre", failed ? "cause" : "", output), ...partViews(files)],
      };
    },
    reply: ({ text }) => ({ title: "Model reply", tone: "work", body: text ? partViews([{ text }]) : [] }),
    chat_end: ({ failure }) =>
      failure && { title: "Chat failed", tone: "failed", body: [el("pre", "cause", String(Object.values(failure)))] },
    summary: ({ text }) => ({ title: "Summary of earlier turns", body: partViews([{ text }]) }),
    usage: (used) => ({ title: `Tokens: ${used.input_tokens} in, ${used.output_tokens} out` }),
    remote_call: ({ name, ...call }) => ({ title: `Remote agent ${name}`, tone: "work", body: [json(call)] }),
    remote: ({ name, ...ids }) => ({ title: `Remote agent ${name}`, tone: "work", body: [json(ids)] }),
    step: ({ name, occurrence, outcome }, _, path) => ({
      title: `Step ${named(["step", name, occurrence])}`,
      tone: "ok" in outcome ? "work" : "failed",
      // A step is written down when it ends, so it is timed from the result before it.
      since: Math.max(started, latest.get(place(path)) ?? 0),
      body: ["ok" in outcome ? json(outcome.ok) : el("pre", "cause", outcome.failed ?? outcome.rejected)],
    }),
  };
  return entries.flatMap(({ at, path = [], record }) => {
    const [[kind, fact]] = Object.entries(record);
    let row;
    if (kinds[kind]) row = kinds[kind](fact, at, path);
    else if (!BOOKKEEPING.includes(kind)) row = { title: kind, body: [json(fact)] };

    if (["step", "woke", "chat_end"].includes(kind)) latest.set(place(path), at);
    const asks = kind === "status" && fact.state.endsWith("_REQUIRED");
    if (asks || ["suspended", "released"].includes(kind)) isRunning = false;
    if (["message", "resumed"].includes(kind)) {
      started = at;
      isRunning = true;
    }
    return row ? { ...row, at, place: place(path) } : [];
  });
}

/** @param {Summary & { entries: Entry[] }} task */
export function timeline({ id, contextId, owner, tape, created, entries }) {
  const items = rows(entries).map(({ title, tone = "", since, body = [], at, place }) => {
    const took = since !== undefined && el("small", "took", duration(at - since));
    const time = el("time", { title: clock(at) }, `+${duration(Math.max(0, at - created))}`);
    const where = place && el("small", "", `in ${place}`);
    return el("li", tone, el("div", "row", el("b", "", title), where, took, time), ...body);
  });
  const facts = terms({ Task: id, Context: contextId, Tape: !tape.includes(id) && tape, Caller: owner });
  return [el("dl", "", ...facts), el("ol", "timeline", ...items)];
}
