// A task's log as the conversation that its caller saw.

import { callOf, inspect } from "./calls.js";
import { approvalIn, partViews } from "./content.js";
import { button, el } from "./dom.js";
import { compact, visibly } from "./json.js";
import { markdown } from "./markdown.js";
import { stateWord } from "./server.js";

/** @import { Part } from "./content.js" */
/** @import { Item } from "./dom.js" */
/** @import { Task } from "./server.js" */
/** @typedef {{ messageId: string, parts: Part[], metadata?: Record<string, any> }} Message */

/** @param {Message} message @returns {Item} */
export function callerTurn({ messageId, parts, metadata }) {
  const make = () => {
    const call = callOf(messageId);
    const skill = typeof metadata?.skillId === "string" && metadata.skillId;
    const caption = el("small", "", skill, skill && call && " · ", call && button("JSON-RPC", () => inspect(call)));
    // A Yes or a No goes out as a boolean.
    const shown = parts.map((part) => (typeof part.data === "boolean" ? { text: part.data ? "Yes" : "No" } : part));
    return el("div", "turn caller", el("div", "bubble", ...partViews(shown)), caption);
  };
  return { key: messageId, version: "", make };
}

/** A line of the page's own. @param {string} text @returns {Item} */
export const aside = (text, key = text) => ({ key, version: "", make: () => el("p", "aside", text) });

/** @param {string} text @returns {Item} */
export function complaint(text) {
  const make = () => el("div", "turn agent failed", el("div", { className: "bubble", role: "alert" }, text));
  return { key: "complaint", version: text, make };
}

/** Nothing is folded or formatted here, since a Yes is for all of it. @param {Part[]} parts */
function approval(parts) {
  const asked = approvalIn(parts);
  if (!asked) return;
  // The standard wording only repeats the call, but a reason for asking again may stand before it.
  const others = parts.filter((part) => part.data !== asked);
  const trimmed = others.map((part) => ({ ...part, text: part.text?.split(`Run ${asked.tool} with {`)[0] }));
  return [
    ...partViews(trimmed.filter((part) => part.text !== "")),
    el("p", "approval", "Run the tool ", el("code", "", visibly(asked.tool)), " with these arguments?"),
    el("pre", "arguments", visibly(compact(asked.arguments))),
  ];
}

/** @param {string} key @param {Part[]} parts @returns {Item} */
function agentTurn(key, parts, state = "", version = "") {
  const make = () => {
    const views = approval(parts) ?? partViews(parts, markdown);
    return el("div", `turn agent ${state}`, el("div", "bubble", ...views));
  };
  return { key, version, make };
}

/** @param {Task} task */
export function turnsOf(task) {
  /** An artifact that is written again keeps its place. @type {Map<string, Item>} */
  const turns = new Map();
  /** @param {Item} turn */
  const put = (turn) => turns.set(turn.key, turn);
  /** The text of each streamed artifact. @type {Map<string, string>} */
  const streams = new Map();

  for (const { at, record } of task.entries) {
    const { message, status, chunk, artifact } = record;
    if (message) put({ ...callerTurn(message.message), key: `${task.id} from ${message.message.messageId}` });
    if (artifact) put(agentTurn(`${task.id} ${artifact.id}`, artifact.parts, "", String(at)));
    if (chunk) {
      const earlier = chunk.append ? streams.get(chunk.artifact) : "";
      const text = (earlier ?? "") + chunk.text;
      streams.set(chunk.artifact, text);
      put(agentTurn(`${task.id} ${chunk.artifact}`, [{ text }], "", text));
    }
    if (status?.message) {
      put(agentTurn(`${task.id} ${status.message.messageId} ${at}`, status.message.parts, stateWord(status.state)));
    } else if (status && stateWord(status.state) === "canceled") {
      put(aside("The task was canceled.", `${task.id} canceled`));
    }
  }
  return [...turns.values()];
}
