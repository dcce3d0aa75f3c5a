// Starts the page: shows an agent's card, and connects its chat and its tasks.

import { Chat } from "./chat.js";
import { byId, el, fill, link, pretty, reason, terms } from "./dom.js";
import { Agent, get, inspect } from "./rpc.js";
import { Tasks } from "./tasks.js";

/** @import { Skill } from "./chat.js" */
/** @import { Listing } from "./rpc.js" */

const SCHEMAS = "https://a2a-protocol.org/extensions/media-type-schemas/v1";
const POLL_MS = 1000;

/** @type {{ agent: Agent, chat: Chat, tasks: Tasks } | undefined} */
let current;

/** @param {unknown} [error] */
function report(error) {
  const news = error ? `No answer from the server (${reason(error)}). After a restart, open its new address.` : "";
  if (byId("trouble").textContent !== news) fill(byId("trouble"), news);
}

/** A card's skills, each with the schema of its input if it has one. @param {any} card @returns {Skill[]} */
function skillsOf(card) {
  /** @type {{ uri: string, params: Record<string, any[]> }[]} */
  const extensions = card.capabilities.extensions ?? [];
  const { schemas, skills } = extensions.find(({ uri }) => uri === SCHEMAS)?.params ?? {};
  return card.skills.map((/** @type {Skill} */ skill) => {
    const mode = skills?.find((typed) => typed.skillId === skill.id)?.canonicalInputMode;
    return { ...skill, schema: schemas?.find((published) => published.mediaType === mode)?.schema };
  });
}

/** @param {Agent} agent @param {any} card The public one, or the extended one. */
function showCard(agent, card) {
  document.title = `${card.name} · A2A console`;
  fill(byId("name"), card.name, " ", el("small", "", card.version));
  fill(byId("description"), card.description);
  fill(byId("card-json"), pretty(card));
  const spoken = card.supportedInterfaces.map((/** @type {any} */ it) => `${it.protocolBinding} ${it.protocolVersion}`);
  const facts = terms({
    Endpoint: agent.url,
    Speaks: spoken.join(", "),
    Takes: card.defaultInputModes.join(", "),
    Gives: card.defaultOutputModes.join(", "),
    Store: agent.listing.store,
    Provider: card.provider && link(card.provider.url, card.provider.organization),
    Docs: card.documentationUrl && link(card.documentationUrl),
  });
  fill(byId("facts"), ...facts);

  const buttons = [undefined, ...skillsOf(card)].map((skill) => {
    const onclick = () => {
      current?.chat.choose(skill);
      current?.chat.focus();
      for (const other of buttons) other.ariaPressed = String(other === node);
    };
    const about = el("small", "", skill?.description ?? "The agent picks the skill.");
    const ariaPressed = String(skill?.id === current?.chat.skill?.id);
    /** @type {HTMLButtonElement} */
    const node = el("button", { onclick, ariaPressed }, el("b", "", skill?.name ?? "Chat"), about);
    return node;
  });
  fill(byId("skills"), ...buttons);
}

/** Uses the credential, and asks for the card that it opens. @param {Agent} agent */
async function signIn(agent) {
  let { card } = agent;
  let news = agent.required() ? "This agent needs a credential." : "Optional for this agent.";
  try {
    if (agent.credential) {
      // Without an extended card, the smallest call tells whether the credential is good.
      if (card.capabilities.extendedAgentCard) card = await agent.call("GetExtendedAgentCard", {});
      else await agent.call("ListTasks", { pageSize: 1, historyLength: 0 });
      news = "Accepted. It is kept until this page closes.";
    }
  } catch (error) {
    news = `Refused: ${reason(error)}`;
  }
  if (current?.agent !== agent) return;
  fill(byId("signed"), news);
  showCard(agent, card);
}

/** Starts a new conversation, with the same skill chosen. */
function converse() {
  if (!current) return;
  const { agent, tasks, chat } = current;
  chat.close();
  current.chat = new Chat(agent, (id) => tasks.refresh(id));
  current.chat.choose(chat.skill);
  return current.chat;
}

/** @param {Agent} agent */
function open(agent) {
  current?.chat.close();
  current?.tasks.close();
  const tasks = new Tasks(agent.listing.id, (id) => converse()?.resume(id), report);
  current = { agent, tasks, chat: new Chat(agent, (id) => tasks.refresh(id)) };

  const credential = byId("credential", "input");
  credential.value = agent.credential;
  fill(byId("credential-name"), agent.scheme?.label);
  byId("sign-in").hidden = !agent.scheme;
  byId("sign-in").onsubmit = (event) => {
    event.preventDefault();
    agent.credential = credential.value.trim();
    signIn(agent);
  };
  signIn(agent);
  tasks.refresh();
}

async function start() {
  /** @type {Listing[]} */
  const listings = await get("agents");
  const agents = await Promise.all(listings.map(async (listing) => new Agent(listing, await get(listing.cardPath))));
  const choice = byId("agents", "select");
  fill(choice, ...listings.map(({ name }) => el("option", "", name)));
  choice.hidden = agents.length < 2;
  choice.onchange = () => open(agents[choice.selectedIndex]);
  open(agents[0]);
  byId(agents[0].required() ? "credential" : "text").focus();
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (!document.hidden) await current?.tasks.refresh();
  }
}

byId("fresh").onclick = () => converse()?.focus();
byId("show-calls").onclick = () => inspect();
byId("theme").onclick = () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
};
start().catch(report);
