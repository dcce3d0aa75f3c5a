// The chosen task: its ids, its timeline, and what can be done to it.

import { button, byId, el, fill, following, reason, say, terms } from "./dom.js";
import { parse } from "./json.js";
import { linkTo, place } from "./place.js";
import { awaitedSignals, rowsOf } from "./rows.js";
import { isOpen } from "./server.js";
import { clock } from "./time.js";
import { drawTimeline, tick } from "./timeline.js";

/** @import { Agent } from "./rpc.js" */
/** @import { Task } from "./server.js" */

const box = byId("tape");
const list = byId("timeline", "ol");
const signalForm = byId("signal", "form");
const signalName = byId("signal-name", "input");
const signalValue = byId("signal-value", "input");
const outcome = byId("outcome");

export class Tape {
  /** @type {Agent | undefined} */
  agent;
  /** @type {Task | undefined} */
  task;

  /**
   * @param {() => Promise<void>} refresh
   * @param {(contextId: string) => void} onContinue
   * @param {(narrowing: Record<string, string>) => void} onNarrow
   */
  constructor(refresh, onContinue, onNarrow) {
    this.refresh = refresh;
    this.onNarrow = onNarrow;
    byId("resume").onclick = () => this.task && onContinue(this.task.contextId);
    byId("stop").onclick = () => this.act(async (agent, task) => agent.admin.cancel(task.id));
    byId("show-signal").onclick = () => this.toggleSignal();
    signalForm.onsubmit = (event) => {
      event.preventDefault();
      this.act((agent, task) => this.signal(agent, task));
    };
  }

  /** @param {(agent: Agent, task: Task) => Promise<string | undefined>} action Returns what to report. */
  async act(action) {
    if (!this.agent || !this.task) return;
    try {
      say(outcome, (await action(this.agent, this.task)) ?? "", "completed");
    } catch (error) {
      say(outcome, reason(error), "failed");
    }
    await this.refresh();
  }

  toggleSignal() {
    signalForm.hidden = !signalForm.hidden;
    const [awaited] = awaitedSignals(this.task?.entries ?? []);
    if (awaited) signalName.value = awaited;
    (awaited ? signalValue : signalName).focus();
  }

  /** @param {Agent} agent @param {Task} task */
  async signal(agent, task) {
    const name = signalName.value.trim();
    const json = signalValue.value.trim() || "null";
    try {
      parse(json);
    } catch {
      throw new Error('The value must be JSON, such as 120, "text" or {"cents": 850}.');
    }
    // Hidden at once, so that a second click cannot send a second signal.
    signalForm.hidden = true;
    await agent.admin.signal(task.id, name, json);
    if (!awaitedSignals(task.entries).includes(name)) return `The signal ${name} is kept until the task asks for it.`;
  }

  async update() {
    const { agent } = this;
    const id = place.task;
    const known = this.task?.id === id ? this.task : undefined;
    const task = id ? await agent?.admin.task(id, known) : undefined;
    if (agent !== this.agent || id !== place.task) return;
    if (!known) {
      say(outcome, "");
      signalForm.hidden = true;
    }
    if (task !== this.task) {
      this.task = task;
      following(box, () => this.draw(task));
      if (!known && task) box.scrollTop = isOpen(task.state) ? box.scrollHeight : 0;
    }
    box.dataset.empty = id ? "The store has no task with this id." : "Choose a task to see what it did.";
    box.classList.toggle("empty", !task);
    const canAct = task && isOpen(task.state);
    byId("resume").hidden = !task || task.contextId === place.context;
    byId("stop").hidden = !canAct;
    byId("show-signal").hidden = !canAct;
    if (!canAct) signalForm.hidden = true;
    tick(list);
  }

  /** @param {Task | undefined} task */
  draw(task) {
    drawTimeline(list, rowsOf(task?.entries ?? []), task?.created ?? 0);
    const ids = byId("ids", "dl");
    if (ids.dataset.task === (task?.id ?? "")) return;
    ids.dataset.task = task?.id ?? "";
    if (!task) return fill(ids);
    const { id, contextId, owner, tape, created } = task;
    const facts = terms({
      Task: el("a", { href: linkTo({ agent: place.agent, task: id }) }, id),
      Context: button(contextId, () => this.onNarrow({ context: contextId })),
      Tape: !tape.includes(id) && tape,
      Caller: owner && button(owner, () => this.onNarrow({ owner })),
      Started: clock(created),
    });
    fill(ids, ...facts);
  }
}
