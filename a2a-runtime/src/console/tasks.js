// Recent tasks, and the tape of one as a timeline. These come from the console's own routes.

import { isOpen, isRunning } from "./chat.js";
import { badge, byId, el, fill, following, json, partViews, stateWord, terms } from "./dom.js";
import { get } from "./rpc.js";

/** @import { Child } from "./dom.js" */
/**
 * Times are in microseconds.
 * @typedef {{ id: string, owner: string | null, contextId: string, tape: string, skill: string, state: string,
 *   created: number, updated: number, opening: string | null }} Summary
 * @typedef {{ at: number, record: Record<string, any> }} Entry
 * @typedef {{ title: Child, tone?: string, since?: number, body?: Child[] }} Row
 */

const [list, tape, resume] = [byId("tasks"), byId("tape"), byId("resume", "button")];

/** @param {number} micros */
function duration(micros) {
  if (micros < 1e6) return `${(micros / 1e3).toFixed(micros < 1e4 ? 1 : 0)} ms`;
  return micros < 120e6 ? `${(micros / 1e6).toFixed(1)} s` : `${Math.round(micros / 60e6)} min`;
}

/** @param {number} micros */
const clock = (micros) => new Date(micros / 1e3).toLocaleTimeString([], { hourCycle: "h23" });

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
function timeline({ id, contextId, owner, tape, created, entries }) {
  const items = rows(entries).map(({ title, tone = "", since, body = [], at }) => {
    const took = since !== undefined && el("small", "took", duration(at - since));
    const time = el("time", { title: clock(at) }, `+${duration(Math.max(0, at - created))}`);
    return el("li", tone, el("div", "row", el("b", "", title), took, time), ...body);
  });
  const facts = terms({ Task: id, Context: contextId, Tape: !tape.includes(id) && tape, Caller: owner });
  return [el("dl", "", ...facts), el("ol", "timeline", ...items)];
}

/** The tasks of one agent. It takes over the panel from the one before it. */
export class Tasks {
  /** @type {Summary[]} */
  recent = [];
  /** @type {string | undefined} */
  chosen;
  /** What is on the page, so that a poll with no news leaves focus and selection alone. */
  drawn = { list: "", tape: "" };
  /** Counts refreshes: only the latest may draw. */
  round = 0;

  /** @param {string} agentId @param {(taskId: string) => void} onResume @param {(error?: unknown) => void} report */
  constructor(agentId, onResume, report) {
    this.path = `agents/${encodeURIComponent(agentId)}/tasks`;
    this.report = report;
    resume.hidden = true;
    resume.onclick = () => this.chosen && onResume(this.chosen);
    fill(list);
    fill(tape);
  }

  close() {
    this.round++;
  }

  /** @param {string} [id] The task to show from now on. */
  async refresh(id = this.chosen) {
    const round = ++this.round;
    this.chosen = id;
    try {
      /** @type {Summary[]} */
      const recent = await get(this.path);
      if (round !== this.round) return;
      // The chosen task stays on the list when newer ones push it off.
      const kept = this.recent.filter((task) => task.id === id && !recent.some((other) => other.id === id));
      this.recent = [...recent, ...kept];
      this.drawList();
      const task = this.recent.find((task) => task.id === id);
      if (task && (isRunning(task.state) || this.drawn.tape.split(" ")[0] !== `${id}@${task.updated}`)) {
        const whole = await get(`${this.path}/${id}?${new URLSearchParams({ owner: task.owner ?? "" })}`);
        if (round === this.round) this.drawTape(whole);
      }
      this.report();
    } catch (error) {
      this.report(error);
    }
  }

  drawList() {
    const version = JSON.stringify([this.recent, this.chosen]);
    if (version === this.drawn.list) return;
    this.drawn.list = version;
    const focused = list.querySelector(":focus")?.id;
    const buttons = this.recent.map(({ id, opening, skill, state, created }) =>
      el(
        "button",
        { id: `task-${id}`, ariaPressed: String(id === this.chosen), onclick: () => this.refresh(id) },
        el("span", "opening", el("b", "", skill), " ", opening),
        badge(state),
        el("time", "", clock(created)),
      ),
    );
    fill(list, ...buttons);
    buttons.find((node) => node.id === focused)?.focus();
  }

  /** @param {Summary & { entries: Entry[] }} task */
  drawTape(task) {
    const version = `${task.id}@${task.updated} ${task.entries.length}`;
    if (version === this.drawn.tape) return;
    this.drawn.tape = version;
    resume.hidden = !isOpen(task.state);
    following(tape, () => fill(tape, ...timeline(task)));
  }
}
