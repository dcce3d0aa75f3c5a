// An agent's card, with its skills and its sign-in.

import { byId, el, fill, link, reason, say, terms } from "./dom.js";
import { pretty } from "./json.js";
import { keepCredential, place, remember } from "./place.js";
import { Unreachable } from "./server.js";

/** @import { Agent } from "./rpc.js" */
/** @import { Schema } from "./schema.js" */
/**
 * @typedef {{ id: string, name: string, description: string, inputModes: string[], schema?: Schema, examples?:
 *   string[] }} Skill
 */

const SCHEMAS = "https://a2a-protocol.org/extensions/media-type-schemas/v1";
const credential = byId("credential", "input");

/** A card's skills, each with the schema of its input if it has one. @param {any} card @returns {Skill[]} */
function skillsOf(card) {
  /** @type {{ uri: string, params: Record<string, any[]> }[]} */
  const extensions = card.capabilities.extensions ?? [];
  const { schemas, skills } = extensions.find(({ uri }) => uri === SCHEMAS)?.params ?? {};
  return card.skills.map((/** @type {Skill} */ skill) => {
    const mode = skills?.find((typed) => typed.skillId === skill.id)?.canonicalInputMode;
    const schema = schemas?.find((published) => published.mediaType === mode)?.schema;
    return { ...skill, inputModes: skill.inputModes ?? card.defaultInputModes, schema };
  });
}

export class Card {
  /** @type {Agent | undefined} */
  agent;

  /** @param {(skills: Skill[]) => void} onSkills @param {() => void} onChoice */
  constructor(onSkills, onChoice) {
    this.onSkills = onSkills;
    this.onChoice = onChoice;
    byId("sign-in").onsubmit = async (event) => {
      event.preventDefault();
      if (!this.agent) return;
      await keepCredential(this.agent.id, credential.value.trim());
      this.signIn(this.agent);
    };
  }

  /** @param {Agent} agent */
  open(agent) {
    this.agent = agent;
    credential.value = agent.credential;
    fill(byId("credential-name"), agent.scheme?.label);
    byId("sign-in").hidden = !agent.scheme;
    this.draw(agent, agent.card);
    this.signIn(agent);
  }

  /** Tries the credential, and asks for the card that it opens. @param {Agent} agent */
  async signIn(agent) {
    let { card } = agent;
    let news = agent.needsCredential ? "This agent needs a credential." : "Optional for this agent.";
    let tone = "";
    try {
      if (agent.scheme && agent.credential) {
        // Without an extended card, the smallest call tells whether the credential is good.
        if (card.capabilities.extendedAgentCard) card = await agent.call("GetExtendedAgentCard", {});
        else await agent.call("ListTasks", { pageSize: 1, historyLength: 0 });
        news = "Accepted. This tab keeps it.";
        tone = "completed";
      }
    } catch (error) {
      news = error instanceof Unreachable ? error.message : `Refused: ${reason(error)}`;
      tone = "failed";
    }
    if (agent !== this.agent) return;
    say(byId("signed"), news, tone);
    credential.ariaInvalid = String(news.startsWith("Refused"));
    if (agent.scheme) this.draw(agent, card);
  }

  /** @param {Agent} agent @param {any} card The public one, or the extended one. */
  draw(agent, card) {
    document.title = `${card.name} · A2A console`;
    fill(byId("name"), card.name, " ", el("small", "", card.version));
    fill(byId("description"), card.description);
    fill(byId("card-json"), pretty(card));
    const spoken = card.supportedInterfaces.map(
      (/** @type {any} */ it) => `${it.protocolBinding} ${it.protocolVersion}`,
    );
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

    const skills = skillsOf(card);
    this.drawSkills(skills);
    this.onSkills(skills);
  }

  /** @param {Skill[]} skills */
  drawSkills(skills) {
    const chosen = skills.find((skill) => skill.id === place.skill);
    const buttons = [undefined, ...skills].map((skill) => {
      const about = skill?.description ?? "The agent picks the skill.";
      const node = el("button", { title: about }, el("b", "", skill?.name ?? "Chat"), el("small", "", about));
      node.ariaPressed = String(skill === chosen);
      node.onclick = () => {
        for (const other of buttons) other.ariaPressed = String(other === node);
        remember({ skill: skill?.id ?? "" });
        this.onChoice();
      };
      return node;
    });
    fill(byId("skills"), ...buttons);
  }
}
