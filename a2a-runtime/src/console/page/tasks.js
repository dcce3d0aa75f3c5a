// The list of an agent's tasks, with its filters and pages.

import { badge, button, byId, el, fill, redraw, say } from "./dom.js";
import { linkTo, place } from "./place.js";
import { clock } from "./time.js";

/** @import { Skill } from "./card.js" */
/** @import { Agent } from "./rpc.js" */
/** @import { Page, Summary } from "./server.js" */

const list = byId("tasks");
const state = byId("by-state", "select");
const skill = byId("by-skill", "select");
const newer = byId("newer", "button");
const older = byId("older", "button");

export class Tasks {
  /** @type {Agent | undefined} */
  agent;
  /** A context or an owner. @type {Record<string, string>} */
  narrowing = {};
  /** Where each page after the first began, up to the one that is shown. @type {string[]} */
  trail = [];
  /** The first page stays at this task, so that it holds still while others come. */
  top = "";
  /** Counts the changes of what is asked for, so that a late answer is dropped. */
  round = 0;
  /** The start of each listed task's first message. @type {Map<string, string | null>} */
  openings = new Map();

  /** @param {() => Promise<void>} refresh @param {(taskId: string) => void} onChoice */
  constructor(refresh, onChoice) {
    this.refresh = refresh;
    this.onChoice = onChoice;
    state.onchange = () => this.turnTo([]);
    skill.onchange = () => this.turnTo([]);
    newer.onclick = () => this.turnTo(this.trail.slice(0, -1));
  }

  /** @param {Agent} agent */
  open(agent) {
    const isOther = agent.id !== this.agent?.id;
    this.agent = agent;
    if (!isOther) return;
    state.value = "";
    skill.value = "";
    redraw(list, []);
    this.narrow({});
  }

  /** @param {Skill[]} skills */
  offer(skills) {
    const chosen = skills.find(({ id }) => id === skill.value)?.id ?? "";
    const options = skills.map(({ id, name }) => el("option", { value: id }, name));
    fill(skill, el("option", { value: "" }, "Any skill"), ...options);
    skill.value = chosen;
  }

  /** @param {Record<string, string>} narrowing */
  narrow(narrowing) {
    this.narrowing = narrowing;
    const chips = Object.entries(narrowing).map(([name, value]) => {
      return button(`${name === "owner" ? "caller" : name} ${value} ×`, () => this.narrow({}), "chip");
    });
    fill(byId("narrowing"), ...chips);
    this.turnTo([]);
  }

  /** @param {string[]} trail */
  turnTo(trail) {
    this.trail = trail;
    this.top = "";
    this.round++;
    list.scrollTop = 0;
    this.refresh();
  }

  async update() {
    const { agent, round, top } = this;
    if (!agent) return;
    const filter = { ...this.narrowing, state: state.value, skill: skill.value };
    const after = this.trail.at(-1) ?? "";
    let page = await agent.admin.search({ ...filter, after });

    // Ids grow with time.
    let unseen = top ? page.tasks.filter((task) => task.id > top).length : 0;
    const hasRoom = page.next === null && !list.matches(":hover, :focus-within");
    if (hasRoom) unseen = 0;
    if (unseen) page = await agent.admin.search({ ...filter, from: top });

    const openings = await this.openingsOf(agent, page.tasks);
    if (round !== this.round) return;
    this.openings = openings;
    if (!after && !unseen) this.top = page.tasks[0]?.id ?? "";
    this.draw(agent, page, unseen > 0);
  }

  /** @param {Agent} agent @param {Summary[]} tasks */
  async openingsOf(agent, tasks) {
    const openings = new Map();
    const load = async (/** @type {Summary} */ { id }) => {
      // A task that is damaged or has just been deleted still has its row.
      openings.set(id, this.openings.has(id) ? this.openings.get(id) : await agent.admin.opening(id).catch(() => null));
    };
    await Promise.all(tasks.map(load));
    return openings;
  }

  /** @param {Agent} agent @param {Page} page @param {boolean} hasUnseen */
  draw(agent, { tasks, next }, hasUnseen) {
    const focused = list.querySelector(":focus")?.id;
    const items = tasks.map((task) => {
      const version = `${task.state} ${clock(task.created)}`;
      return { key: task.id, version, make: () => this.row(agent, task) };
    });
    redraw(list, items);
    for (const row of list.children) row.ariaCurrent = String(row.id === `task-${place.task}`);
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });

    const isFiltered = state.value || skill.value || Object.keys(this.narrowing).length;
    list.dataset.empty = isFiltered ? "No task matches." : "No tasks yet.";
    newer.disabled = !hasUnseen && !this.trail.length;
    say(newer, hasUnseen ? "New tasks" : "Newer", hasUnseen ? "chip news" : "quiet");
    older.disabled = !next;
    older.onclick = () => next && this.turnTo([...this.trail, next]);
  }

  /** @param {Agent} agent @param {Summary} task */
  row(agent, { id, skill, state, created }) {
    /** @param {MouseEvent} event */
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.onChoice(id);
    };
    return el(
      "a",
      { id: `task-${id}`, href: linkTo({ agent: agent.id, task: id }), onclick },
      el("span", "opening", el("b", "", skill), " ", el("bdi", "", this.openings.get(id))),
      badge(state),
      el("time", "", clock(created)),
    );
  }
}
