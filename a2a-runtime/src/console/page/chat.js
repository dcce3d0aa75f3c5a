// The conversation. Messages go out through the public protocol, but what is shown is read from the
// tasks' logs, so it is the same after a reload, after a restart and in another tab.

import { Composer } from "./composer.js";
import { roleOf } from "./content.js";
import { badge, byId, following, reason, redraw } from "./dom.js";
import { filePart } from "./files.js";
import { place, remember } from "./place.js";
import { STRUCTURED_INPUT } from "./rpc.js";
import { isOpen, isWaiting } from "./server.js";
import { aside, callerTurn, complaint, turnsOf } from "./turns.js";

/** @import { Skill } from "./card.js" */
/** @import { Draft, Question } from "./composer.js" */
/** @import { Part } from "./content.js" */
/** @import { Agent } from "./rpc.js" */
/** @import { Task } from "./server.js" */
/** @import { Message } from "./turns.js" */

const log = byId("log");
const cancelButton = byId("cancel", "button");

/** @param {Task} task @returns {Question | undefined} */
function questionOf(task) {
  if (!isWaiting(task.state)) return;
  /** @type {Message | undefined} */
  const message = task.entries.findLast(({ record }) => record.status)?.record.status.message;
  const schema = message?.parts.find((part) => roleOf(part) === "input_schema")?.data;
  return { taskId: task.id, id: message?.metadata?.questionId, schema };
}

export class Chat {
  /** @type {Agent | undefined} */
  agent;
  /** @type {Skill[]} */
  skills = [];
  /** Oldest first, but those that wait for an answer last. @type {Task[]} */
  tasks = [];
  hasEarlier = false;
  /** The store does not have the conversation that the address names. */
  isLost = false;
  isReachable = true;
  /** The latest message, which is shown from here until a log has it. @type {Message | undefined} */
  sent;
  fault = "";
  /** It is there while a message is on its way or its stream is open. @type {AbortController | undefined} */
  sending;
  composer = new Composer((draft) => this.send(draft));

  /**
   * @param {() => Promise<void>} refresh Brings the whole page up to date.
   * @param {(taskId: string) => void} onTask Told which task a message has gone to.
   */
  constructor(refresh, onTask) {
    this.refresh = refresh;
    this.onTask = onTask;
    cancelButton.onclick = () => this.cancel();
  }

  /** The one that the next message answers, or waits for. */
  get task() {
    return this.tasks.at(-1);
  }

  get question() {
    return this.task && questionOf(this.task);
  }

  get skill() {
    return this.skills.find((skill) => skill.id === place.skill);
  }

  /** Turns to another conversation, or with no id to a new one. A running task goes on. */
  open(context = "") {
    this.sending?.abort();
    this.sending = undefined;
    this.tasks = [];
    this.hasEarlier = false;
    this.isLost = false;
    this.sent = undefined;
    this.fault = "";
    remember({ context });
    this.render();
  }

  async update() {
    const { agent } = this;
    const { context } = place;
    if (!agent || !context) return;
    const page = await agent.admin.search({ context });
    const loading = page.tasks.toReversed().map(({ id }) => {
      const known = this.tasks.find((task) => task.id === id);
      return known && !isOpen(known.state) ? known : agent.admin.task(id, known);
    });
    const tasks = (await Promise.all(loading)).filter((task) => task !== undefined);
    if (agent !== this.agent || context !== place.context) return;
    // The question that the composer answers has to be the one that stands right above it.
    this.tasks = tasks.toSorted((one, other) => Number(isWaiting(one.state)) - Number(isWaiting(other.state)));
    this.hasEarlier = page.next !== null;
    this.isLost = tasks.length === 0;
    if (this.isStored(this.sent)) this.sent = undefined;
    this.render();
  }

  /** @param {Message | undefined} message */
  isStored(message) {
    const entries = this.tasks.flatMap((task) => task.entries);
    return entries.some(({ record }) => message && record.message?.message.messageId === message.messageId);
  }

  render() {
    const { task } = this;
    const turns = this.tasks.flatMap(turnsOf);
    if (this.hasEarlier) turns.unshift(aside("The earlier tasks of this conversation are in the list."));
    if (this.isLost)
      turns.push(aside("The server no longer has this conversation, so the next message starts a new one."));
    if (this.sent) turns.push(callerTurn(this.sent));
    if (this.fault) turns.push(complaint(this.fault));

    const canCancel = task && isOpen(task.state) && this.isReachable;
    if (!canCancel && document.activeElement === cancelButton) this.composer.focus();
    following(log, () => {
      redraw(log, turns);
      cancelButton.hidden = !canCancel;
      this.composer.show(this.skill, this.question);
    });

    const isBusy = Boolean(this.sending) || (task?.state === "working" && this.isReachable);
    log.ariaBusy = String(isBusy);
    byId("send").ariaDisabled = String(Boolean(this.sending));
    const state = this.isReachable ? task?.state : "unreachable";
    redraw(byId("state"), state ? [{ key: state, version: "", make: () => badge(state) }] : []);
  }

  /** @param {Draft} draft */
  async messageOf({ text, data, files }) {
    const { question, skill } = this;
    /** @type {Part[]} */
    const parts = [];
    if (text !== undefined) parts.push({ text });
    if (data !== undefined) {
      const metadata = question?.id ? { [STRUCTURED_INPUT]: { type: "structured_input", id: question.id } } : undefined;
      parts.push({ data, metadata });
    }
    const modes = skill?.inputModes ?? this.skills.flatMap((it) => it.inputModes);
    parts.push(...(await Promise.all(files.map((file) => filePart(file, modes)))));

    const contextId = this.isLost ? undefined : place.context || undefined;
    const message = { messageId: crypto.randomUUID(), role: "ROLE_USER", contextId, parts };
    if (!question) return { ...message, metadata: skill && { skillId: skill.id } };
    if (!question.id) return { ...message, taskId: question.taskId };
    return {
      ...message,
      taskId: question.taskId,
      metadata: { questionId: question.id },
      extensions: [STRUCTURED_INPUT],
    };
  }

  /** @param {Draft} draft */
  async send(draft) {
    const { agent, question } = this;
    if (!agent || this.sending) return;
    const sending = new AbortController();
    this.sending = sending;
    this.fault = "";
    this.composer.take(draft);
    let isHeard = false;
    try {
      const message = await this.messageOf(draft);
      const call = agent.prepare("SendStreamingMessage", { message });
      this.sent = message;
      this.render();
      log.scrollTop = log.scrollHeight;
      for await (const event of agent.results(call, sending.signal)) {
        if (!isHeard && !sending.signal.aborted) this.follow(event);
        isHeard = true;
        this.refresh();
      }
    } catch (error) {
      // Once the agent has the message, its task's log tells how it ended.
      if (!isHeard && !sending.signal.aborted) this.complain(error);
    }
    await this.refresh();
    if (sending.signal.aborted) return;
    this.sending = undefined;
    const isAskedAgain = question?.id !== undefined && question.id === this.question?.id;
    if (!isHeard || isAskedAgain) this.composer.giveBack(draft);
    this.render();
  }

  /** Takes the ids from a stream's first event. @param {any} event */
  follow({ task, message, statusUpdate, artifactUpdate }) {
    const { contextId, id, taskId } = task ?? message ?? statusUpdate ?? artifactUpdate;
    remember({ context: contextId });
    this.isLost = false;
    this.onTask(id ?? taskId ?? "");
  }

  async cancel() {
    try {
      if (this.task) await this.agent?.admin.cancel(this.task.id);
    } catch (error) {
      this.complain(error);
    }
    await this.refresh();
  }

  /** @param {unknown} error */
  complain(error) {
    this.fault = reason(error);
    this.render();
    if (error instanceof Error && error.cause === 401) byId("credential").focus();
  }
}
