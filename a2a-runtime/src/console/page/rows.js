// Reads a task's log into the rows of its timeline. A call and what became of it make one row.

import { approvalIn } from "./content.js";
import { isWaiting, stateWord } from "./server.js";
import { duration } from "./time.js";

/** @import { Part } from "./content.js" */
/** @import { Entry, Segment } from "./server.js" */
/**
 * @typedef {{ text: string } | { code: string } | { json: unknown } | { cause: string, label: string }
 *   | { parts: Part[] }} Content
 *
 * @typedef {object} Row
 * @property {string} title
 * @property {string} [name] What the handler or the model called it.
 * @property {string} [state] It stands in place of the title.
 * @property {string} [tone]
 * @property {string} [detail]
 * @property {string} [place] The branches and retries around it.
 * @property {number} at
 * @property {number} [took]
 * @property {boolean} [isUnderWay]
 * @property {Content[]} body
 * @property {Row[]} inner What a tool did.
 * @property {Content[]} result
 *
 * @typedef {object} ChatState
 * @property {Segment[]} path
 * @property {Row[]} calls The tool calls of its latest reply.
 * @property {Row} [model] Its latest model call.
 * @property {number} [due] Since when a model call is under way that has no row yet.
 */

/** Why a process let go of a task. @type {Record<string, string>} */
const RELEASES = {
  unstarted: "Left for another replica",
  stopped: "Stopped by a shutdown",
  declined: "Declined by a replica whose code does not match",
  crashed: "Stopped by a crash",
};

/** @param {Segment} segment */
const named = ([, name, occurrence]) => (occurrence > 1 ? `${name} (${occurrence})` : name);
/** @param {Segment[]} path */
const keyOf = (path) => JSON.stringify(path);
/** @param {Segment[]} path */
const lastOf = (path) => path.at(-1) ?? /** @type {Segment} */ (["", "", 1]);
/** @param {string} text @returns {Content[]} */
const textIfAny = (text) => (text ? [{ text }] : []);

/** @param {any} usage */
function tokensOf({ input_tokens, output_tokens, cached_tokens, reasoning_tokens }) {
  const cached = cached_tokens ? ` (${cached_tokens} cached)` : "";
  const reasoning = reasoning_tokens ? ` (${reasoning_tokens} reasoning)` : "";
  return `${input_tokens} tokens in${cached}, ${output_tokens} out${reasoning}`;
}

/** @param {Row} row @param {number} at */
function end(row, at, tone = row.tone) {
  row.isUnderWay = false;
  row.took = at - row.at;
  row.tone = tone;
}

class Reader {
  /** @type {Row[]} */
  rows = [];
  /** @type {Row[]} */
  all = [];
  /** By their paths. @type {Map<string, ChatState>} */
  chats = new Map();
  /**
   * The rows that later entries add to, by their paths. Format 1's tool calls have only an id.
   * @type {Map<string, Row>}
   */
  actions = new Map();
  /** The row that a `usage` entry belongs to. @type {Row | undefined} */
  counted;
  /** Where the open question was asked, which is where its answer goes. @type {Segment[]} */
  askedAt = [];
  isRunning = false;

  /**
   * The row of the tool call at this path, which names its place in the chat's latest reply.
   * @param {Segment[]} path
   */
  toolAt(path) {
    const key = keyOf(path);
    const row = this.actions.get(key) ?? this.chats.get(keyOf(path.slice(0, -1)))?.calls[lastOf(path)[2] - 1];
    if (row) this.actions.set(key, row);
    return row;
  }

  /** The list that a row at this path goes into, and the rest of the path within it. @param {Segment[]} path */
  homeOf(path) {
    const depth = path.findLastIndex(([kind]) => kind === "tool") + 1;
    const tool = depth ? this.toolAt(path.slice(0, depth)) : undefined;
    return { rows: tool?.inner ?? this.rows, within: path.slice(depth) };
  }

  /** @param {{ at: number, path: Segment[] }} entry @param {Partial<Row>} given */
  add({ at, path }, given) {
    const { rows, within } = this.homeOf(path);
    const around = within.filter(([kind]) => ["branch", "retry", "step"].includes(kind));
    /** @type {Row} */
    const row = { title: "", at, place: around.map(named).join(" › "), body: [], inner: [], result: [], ...given };
    // A step and a model call are written down when they end, but stand where they began.
    rows.splice(rows.findLastIndex((other) => other.at <= at) + 1, 0, row);
    this.all.push(row);
    return row;
  }

  /** The chat that an entry of a model call or a tool belongs to. @param {Entry} entry */
  chatOf({ path }) {
    return this.chats.get(keyOf(path.slice(0, -1)));
  }

  /**
   * The row of a chat's model call that is under way. The log has no entry for its start, because a
   * chat asks its model as soon as it has begun, and whenever it has all results.
   * @param {ChatState} chat
   * @param {number} at
   */
  modelCall(chat, at) {
    if (!chat.model?.isUnderWay) {
      chat.model = this.add(
        { at: chat.due ?? at, path: chat.path },
        { title: "Model", tone: "model", isUnderWay: true },
      );
    }
    chat.due = undefined;
    return chat.model;
  }

  /** Chunks make one row, until something else happens. @param {Entry} entry @param {boolean} append */
  stream(entry, append) {
    const key = `streamed in ${keyOf(entry.path)}`;
    const open = this.actions.get(key);
    if (append && open && open === this.all.at(-1)) return open;
    const row = this.add(entry, { title: "Streamed" });
    this.actions.set(key, row);
    return row;
  }

  /** @param {ChatState} chat @param {number} at */
  interrupt(chat, at) {
    const row = this.modelCall(chat, at);
    row.isUnderWay = false;
    row.tone = "canceled";
    row.detail = "interrupted";
  }

  /** The chats that wait for their model. */
  get asking() {
    return [...this.chats.values()].filter((chat) => chat.due !== undefined || chat.model?.isUnderWay);
  }

  /** What was under way when the task ended has no result. @param {number} at */
  stop(at) {
    for (const chat of this.asking) this.interrupt(chat, at);
    for (const row of this.all.filter((it) => it.isUnderWay)) {
      end(row, at, "canceled");
      row.detail = "no result";
    }
  }

  /** Each takes in one kind of entry. @type {Record<string, (fact: any, entry: Entry) => unknown>} */
  kinds = {
    message: ({ message }, { at }) => {
      this.add({ at, path: this.askedAt }, { title: "Message", tone: "caller", body: [{ parts: message.parts }] });
      this.askedAt = [];
      this.isRunning = true;
    },
    status: ({ state: name, message, cause }, entry) => {
      const state = stateWord(name);
      if (isWaiting(state)) {
        this.askedAt = entry.path;
        this.isRunning = false;
      } else if (state !== "working") {
        this.stop(entry.at);
      }
      const approval = approvalIn(message?.parts);
      const isOwnTool = approval && lastOf(entry.path)[0] === "tool";
      /** @type {Content[]} */
      const body = isOwnTool ? [] : [{ parts: message?.parts }];
      if (cause) body.push({ label: "Cause", cause });
      this.add(entry, { state, tone: state, body, detail: approval && "to approve the call" });
    },
    suspended: () => (this.isRunning = false),
    released: ({ reason }, entry) => {
      this.isRunning = false;
      this.add(entry, { title: RELEASES[reason] ?? reason, tone: "input-required" });
    },
    resumed: (_, entry) => {
      for (const chat of this.asking) {
        this.interrupt(chat, entry.at);
        chat.due = entry.at;
      }
      // After a wait or a release, the row before says why it goes on.
      if (this.isRunning) this.add(entry, { title: "Resumed after a crash", tone: "input-required" });
      this.isRunning = true;
    },

    chunk: ({ text, append, retracts }, entry) => {
      if (retracts) return this.add(entry, { title: "A rerun took back streamed text" });
      const chat = lastOf(entry.path)[0] === "model" ? this.chatOf(entry) : undefined;
      const row = chat ? this.modelCall(chat, entry.at) : this.stream(entry, append);
      const last = row.body.at(-1);
      if (last && "text" in last) last.text += text;
      else row.body.push({ text });
    },
    artifact: ({ id, parts }, entry) => this.add(entry, { title: "Artifact", name: id, body: [{ parts }] }),
    note: (json, entry) => this.add(entry, { title: "Note", body: [{ json }] }),
    anchor: (text, entry) => this.add(entry, { title: "Anchor", body: [{ text }] }),

    chat: (_, { at, path }) => this.chats.set(keyOf(path), { path, calls: [], due: at }),
    reply: ({ text, tokens }, entry) => {
      const chat = this.chatOf(entry);
      if (!chat) return this.add(entry, { title: "Model", tone: "model", body: textIfAny(text) });
      const row = this.modelCall(chat, entry.at);
      end(row, entry.at);
      row.body = [...row.body.filter((content) => "cause" in content), ...textIfAny(text)];
      row.detail = `about ${tokens} tokens`;
      this.counted = row;
      chat.calls = [];
      // Unless calls or the chat's end follow, the answer did not fit and is asked for again.
      chat.due = entry.at;
    },
    usage: (usage, entry) => {
      const row = this.counted ?? this.add(entry, { title: "Model", tone: "model" });
      row.detail = tokensOf(usage);
      this.counted = undefined;
    },
    summary: ({ text, tokens }, entry) => {
      const detail = `about ${tokens} tokens`;
      const chat = this.chatOf(entry);
      this.counted = this.add(entry, { title: "Summary of earlier turns", tone: "model", detail, body: [{ text }] });
      if (chat?.due === undefined) return;
      this.counted.at = chat.due;
      end(this.counted, entry.at);
      chat.due = entry.at;
    },
    failure: ({ cause }, entry) => {
      const chat = this.chatOf(entry);
      if (lastOf(entry.path)[0] === "tool") this.toolAt(entry.path)?.result.push({ label: "Cause", cause });
      else if (chat) this.modelCall(chat, entry.at).body.push({ label: "A try failed", cause });
    },
    tool_call: ({ id, name, arguments: code }, entry) => {
      const row = this.add(entry, { title: "Tool", name, tone: "work", isUnderWay: true, body: [{ code }] });
      this.actions.set(id, row);
      const chat = this.chatOf(entry);
      if (!chat) return;
      chat.calls.push(row);
      chat.due = undefined;
    },
    tool_result: ({ id, output, files, is_error: isError }, entry) => {
      const row = entry.path.length ? this.toolAt(entry.path) : this.actions.get(id);
      if (!row) return;
      end(row, entry.at, isError ? "failed" : "work");
      if (isError) row.detail = "failed";
      if (!isError) row.result.push({ code: output }, { parts: files });
      else if (!row.result.length) row.result.push({ label: "The model was told", cause: output });
      const chat = this.chatOf(entry);
      if (chat?.calls.every((call) => !call.isUnderWay)) chat.due = entry.at;
    },
    chat_end: ({ failure }, entry) => {
      const chat = this.chats.get(keyOf(entry.path));
      this.chats.delete(keyOf(entry.path));
      if (!failure) return;
      const cause = String(Object.values(failure));
      const wasAsking = chat && (chat.model?.isUnderWay || (chat.due !== undefined && failure.model));
      const row = wasAsking ? this.modelCall(chat, entry.at) : this.add(entry, { title: "Chat" });
      if (wasAsking) end(row, entry.at);
      Object.assign(row, { tone: "failed", detail: "failed", result: [{ label: "Cause", cause }] });
    },

    remote_call: ({ name, task_id: taskId, progress }, entry) => {
      let row = this.actions.get(keyOf(entry.path));
      if (!row?.isUnderWay) row = this.add(entry, { title: "Remote agent", name, tone: "work", isUnderWay: true });
      this.actions.set(keyOf(entry.path), row);
      if (progress.sending) row.body = [{ parts: progress.sending.parts }];
      if (progress.sending || progress === "joined") return;
      const task = progress.asked ?? progress.ended;
      if (!task) {
        end(row, entry.at, "failed");
        row.detail = "failed";
        row.result = [{ label: "Cause", cause: progress.refused?.message ?? progress.rejected ?? progress.failed }];
        return;
      }
      const state = stateWord(task.status.state);
      end(row, entry.at, ["failed", "rejected"].includes(state) ? "failed" : "work");
      row.detail = state.replace("-", " ");
      const outputs = [...(task.artifacts ?? []), task.status.message ?? {}];
      row.result = [{ parts: outputs.flatMap((output) => output.parts ?? []) }, { code: `its task: ${taskId}` }];
    },
    remote: ({ name, ...json }, entry) =>
      this.add(entry, { title: "Remote agent", name, tone: "work", body: [{ json }] }),

    step: ({ name, occurrence, outcome, took }, { at, path }) => {
      const isOk = "ok" in outcome;
      const body = [isOk ? { json: outcome.ok } : { label: "Cause", cause: outcome.failed ?? outcome.rejected }];
      const given = { title: "Step", name: named(["step", name, occurrence]), took, body };
      this.add(
        { at: at - (took ?? 0), path },
        isOk ? { ...given, tone: "work" } : { ...given, tone: "failed", detail: "failed" },
      );
    },
    wait: ({ until }, entry) => {
      const action = lastOf(entry.path);
      const isSleep = action[0] === "sleep";
      const detail = until && `${isSleep ? "for" : "within"} ${duration(until - entry.at)}`;
      const row = this.add(entry, {
        title: isSleep ? "Sleep" : "Wait for",
        name: named(action),
        tone: "work",
        detail,
        isUnderWay: true,
      });
      this.actions.set(keyOf(entry.path), row);
    },
    woke: ({ signal }, entry) => {
      const action = lastOf(entry.path);
      const row = this.actions.get(keyOf(entry.path));
      if (row) end(row, entry.at);
      if (action[0] !== "sleep" && signal === undefined)
        this.add(entry, { title: "Expired", name: named(action), tone: "input-required" });
    },
    signal: ({ name, value: json }, entry) =>
      this.add(entry, { title: "Signal", name, tone: "caller", body: [{ json }] }),
    abandoned: (_, entry) => {
      const key = keyOf(entry.path);
      const chat = this.chats.get(key);
      if (chat && this.asking.includes(chat)) this.interrupt(chat, entry.at);
      const row = this.actions.get(key);
      if (row?.isUnderWay) end(row, entry.at, "canceled");
      const [kind] = lastOf(entry.path);
      // What a chat consists of is dropped with it.
      if (!["model", "tool"].includes(kind))
        this.add(entry, { title: `Dropped ${kind}`, name: named(lastOf(entry.path)) });
    },
  };
}

/** Entries that only the runtime has a use for. */
const BOOKKEEPING = ["close", "tool_start", "outline"];

/** @param {Entry[]} entries */
export function rowsOf(entries) {
  const reader = new Reader();
  for (const entry of entries) {
    const [[kind, fact]] = Object.entries(entry.record);
    if (Object.hasOwn(reader.kinds, kind)) reader.kinds[kind](fact, entry);
    else if (!BOOKKEEPING.includes(kind)) reader.add(entry, { title: kind, body: [{ json: fact }] });
  }
  for (const chat of reader.asking) reader.modelCall(chat, 0);
  return reader.rows;
}

/** The names of the signals that a task waits for. @param {Entry[]} entries */
export function awaitedSignals(entries) {
  const open = new Map();
  for (const { path, record } of entries) {
    const [kind, name] = lastOf(path);
    if (kind !== "signal") continue;
    if (record.wait) open.set(keyOf(path), name);
    else open.delete(keyOf(path));
  }
  return [...open.values()];
}
