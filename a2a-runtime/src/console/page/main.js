// Connects the parts of the page, and keeps them up to date, through restarts of the server too.

import { inspect } from "./calls.js";
import { Card } from "./card.js";
import { Chat } from "./chat.js";
import { byId, el, fill, reason, say } from "./dom.js";
import { place, recall, remember } from "./place.js";
import { loadAgents } from "./rpc.js";
import { Unreachable, connect } from "./server.js";
import { Tape } from "./tape.js";
import { Tasks } from "./tasks.js";

/** @import { Agent } from "./rpc.js" */

const POLL_MS = 500;
/** Between two updates that a stream asks for. */
const PAUSE_MS = 40;
const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/i;

const agentChoice = byId("agents", "select");
const sought = byId("sought", "input");
/** @type {Agent[]} */
let agents = [];
/** The run of the server that they are from. @type {string | undefined} */
let run;
let latestUpdate = Promise.resolve();
let isUpdateQueued = false;

const chat = new Chat(refresh, (task) => {
  remember({ task });
  // A page of older tasks stays, but the first one takes in the developer's own.
  if (!tasks.trail.length) tasks.turnTo([]);
});
const tasks = new Tasks(refresh, showTask);
const tape = new Tape(
  refresh,
  (context) => {
    chat.open(context);
    refresh().then(() => chat.composer.focus());
  },
  (narrowing) => tasks.narrow(narrowing),
);
const card = new Card(
  (skills) => {
    chat.skills = skills;
    chat.render();
    tasks.offer(skills);
  },
  () => {
    chat.render();
    chat.composer.focus();
  },
);

/** @param {string} task */
function showTask(task) {
  remember({ task });
  refresh();
}

/** Shows the agent that `place` names, or else the first. */
function showAgent() {
  const agent = agents.find(({ id }) => id === place.agent) ?? agents[0];
  if (place.agent && agent.id !== place.agent) {
    remember({ task: "" });
    chat.open();
  }
  remember({ agent: agent.id });
  agentChoice.value = agent.id;
  chat.agent = agent;
  tape.agent = agent;
  tasks.open(agent);
  card.open(agent);
}

/** @param {string} agent */
function switchAgent(agent) {
  remember({ agent, task: "", skill: "" });
  chat.open();
  showAgent();
}

/** After a restart, the agents and their skills may be others. */
async function loadIfRestarted() {
  const now = await connect();
  if (now === run) return;
  const isFirst = run === undefined;
  agents = await loadAgents();
  run = now;
  fill(agentChoice, ...agents.map(({ id, listing }) => el("option", { value: id }, listing.name)));
  agentChoice.hidden = agents.length < 2;
  showAgent();
  if (!isFirst) return;
  if (chat.agent?.needsCredential && !chat.agent.credential) byId("credential").focus();
  else chat.composer.focus();
}

async function update() {
  let trouble;
  try {
    await loadIfRestarted();
    const outcomes = await Promise.allSettled([chat.update(), tasks.update(), tape.update()]);
    trouble = outcomes.find((outcome) => outcome.status === "rejected")?.reason;
  } catch (error) {
    trouble = error;
  }
  const isReachable = !(trouble instanceof Unreachable);
  const advice = isReachable ? "" : " This page goes on when it is back.";
  say(byId("trouble"), trouble ? reason(trouble) + advice : "");
  document.body.classList.toggle("stale", !isReachable);
  if (chat.isReachable === isReachable) return;
  chat.isReachable = isReachable;
  chat.render();
}

/** Ends with an update that began after this call. Updates run one at a time. */
function refresh() {
  if (isUpdateQueued) return latestUpdate;
  isUpdateQueued = true;
  latestUpdate = latestUpdate.then(async () => {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    isUpdateQueued = false;
    await update();
  });
  return latestUpdate;
}

/** Opens the task with this id, in whichever agent, or lists those of a context or a caller. @param {string} text */
async function find(text) {
  // An id is often copied from a log with what stands around it.
  const id = text.match(UUID)?.[0].toLowerCase();
  for (const agent of agents) {
    if (!id || !(await agent.admin.task(id))) continue;
    if (agent.id !== place.agent) switchAgent(agent.id);
    showTask(id);
    return true;
  }
  /** @type {Record<string, string>[]} */
  const guesses = [{ context: text }, { owner: text }, { context: id ?? text }];
  for (const narrowing of guesses) {
    const page = await chat.agent?.admin.search(narrowing);
    if (!page?.tasks.length) continue;
    tasks.narrow(narrowing);
    return true;
  }
  return false;
}

byId("find").onsubmit = async (event) => {
  event.preventDefault();
  const text = sought.value.trim();
  if (!text) return tasks.narrow({});
  const fault = await find(text).then((isFound) => (isFound ? "" : "No task, context or caller has this id."), reason);
  if (!fault) sought.value = "";
  say(byId("unfound"), fault);
};
sought.oninput = () => say(byId("unfound"), "");
agentChoice.onchange = () => switchAgent(agentChoice.value);
byId("fresh").onclick = () => {
  chat.open();
  chat.composer.focus();
};
byId("show-calls").onclick = () => inspect();
byId("show-card").onclick = (event) => {
  const isShown = byId("card").classList.toggle("whole");
  /** @type {HTMLElement} */ (event.target).ariaExpanded = String(isShown);
};

const { dataset } = document.documentElement;
dataset.theme = localStorage.getItem("a2a-console-theme") ?? "";
byId("theme").onclick = () => {
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("a2a-console-theme", dataset.theme);
};

addEventListener("hashchange", () => {
  const before = { ...place };
  recall();
  place.agent ||= before.agent;
  // A link to a task leaves the conversation where it is.
  if (place.agent === before.agent) place.context ||= before.context;
  if (place.agent !== before.agent || place.context !== before.context) chat.open(place.context);
  if (place.agent !== before.agent && agents.length) showAgent();
  showTask(place.task);
});

recall();
for (;;) {
  if (!document.hidden || !run) await refresh();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
