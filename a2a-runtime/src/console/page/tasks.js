// Recent tasks, and the choice of one to show. These come from the console's own routes.

import { isOpen, isRunning } from "./chat.js";
import { badge, byId, el, fill, following } from "./dom.js";
import { get } from "./rpc.js";
import { clock, timeline } from "./timeline.js";

/** @import { Entry } from "./timeline.js" */
/**
 * Times are in microseconds.
 * @typedef {{ id: string, owner: string | null, contextId: string, tape: string, skill: string, state: string,
 *   created: number, updated: number, opening: string | null }} Summary
 */

const [list, tape, resume] = [byId("tasks"), byId("tape"), byId("resume", "button")];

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
