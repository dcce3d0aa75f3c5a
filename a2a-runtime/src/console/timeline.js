// A task's log as a timeline.

import { badge, el, json, partViews, stateWord, terms } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Summary } from "./tasks.js" */
/**
 * Times are in microseconds.
 * @typedef {{ at: number, record: Record<string, any> }} Entry
 * @typedef {{ title: Child, tone?: string, since?: number, body?: Child[] }} Row
 */

/** @param {number} micros */
function duration(micros) {
  if (micros < 1e6) return `${(micros / 1e3).toFixed(micros < 1e4 ? 1 : 0)} ms`;
  return micros < 120e6 ? `${(micros / 1e6).toFixed(1)} s` : `${Math.round(micros / 60e6)} min`;
}

/** @param {number} micros */
export const clock = (micros) => new Date(micros / 1e3).toLocaleTimeString([], { hourCycle: "h23" });

/** @param {Entry[]} entries @returns {(Row & { at: number })[]} */
function rows(entries) {
  /** Tool calls by id. @type {Map<string, { name: string, at: number }>} */
  const tools = new Map();
  /** Streamed text by artifact, so that its chunks make one row. @type {Map<string, HTMLElement>} */
  const streams = new Map();
  // A step is written down when it ends, so it is timed from the message or step before it.
  let mark = 0;

  /** @type {Record<string, (fact: any, at: number) => Row | undefined>} */
  const kinds = {
    message: ({ message }) => ({ title: "Message", tone: "caller", body: partViews(message.parts) }),
    resumed: () => ({ title: "Resumed after a restart", tone: "input-required" }),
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
    tool_result: ({ id, output }) => {
      const call = tools.get(id);
      return { title: `Tool result ${call?.name ?? id}`, tone: "work", since: call?.at, body: [el("pre", "", output)] };
    },
    usage: (used) => ({ title: `Tokens: ${used.input_tokens} in, ${used.output_tokens} out` }),
    remote_call: ({ name, ...call }) => ({ title: `Remote agent ${name}`, tone: "work", body: [json(call)] }),
    remote: ({ name, ...ids }) => ({ title: `Remote agent ${name}`, tone: "work", body: [json(ids)] }),
    step: ({ name, occurrence, outcome }) => ({
      title: `Step ${name}${occurrence > 1 ? ` (${occurrence})` : ""}`,
      tone: "ok" in outcome ? "work" : "failed",
      since: mark,
      body: ["ok" in outcome ? json(outcome.ok) : el("pre", "cause", outcome.failed ?? outcome.rejected)],
    }),
  };
  return entries.flatMap(({ at, record }) => {
    const [[kind, fact]] = Object.entries(record);
    const row = kinds[kind] ? kinds[kind](fact, at) : { title: kind, body: [json(fact)] };
    if (["message", "resumed", "step"].includes(kind)) mark = at;
    return row ? { ...row, at } : [];
  });
}

/** @param {Summary & { entries: Entry[] }} task */
export function timeline({ id, contextId, owner, tape, created, entries }) {
  const items = rows(entries).map(({ title, tone = "", since, body = [], at }) => {
    const took = since !== undefined && el("small", "took", duration(at - since));
    const time = el("time", { title: clock(at) }, `+${duration(Math.max(0, at - created))}`);
    return el("li", tone, el("div", "row", el("b", "", title), took, time), ...body);
  });
  const facts = terms({ Task: id, Context: contextId, Tape: !tape.includes(id) && tape, Caller: owner });
  return [el("dl", "", ...facts), el("ol", "timeline", ...items)];
}
