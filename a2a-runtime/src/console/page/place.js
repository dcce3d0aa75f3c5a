// What a reload keeps. The address has what a link should open, and the tab's storage has the rest.

import { sign } from "./server.js";

const IN_ADDRESS = /** @type {const} */ (["agent", "context", "task"]);
const SKILL = "a2a-console-skill";
const CREDENTIALS = "a2a-console-credentials";

// Any page that is later served on this port can read the storage, but does not have our address.
const secret = new TextEncoder().encode(await sign("credentials"));
const key = await crypto.subtle.importKey("raw", secret, "AES-GCM", false, ["encrypt", "decrypt"]);

export const place = { agent: "", context: "", task: "", skill: sessionStorage.getItem(SKILL) ?? "" };
/** By the agent's id. */
export const credentials = await readCredentials();

/** @returns {Promise<Map<string, string>>} */
async function readCredentials() {
  try {
    const { iv, sealed } = JSON.parse(sessionStorage.getItem(CREDENTIALS) ?? "");
    const bytes = await crypto.subtle.decrypt({ name: "AES-GCM", iv: new Uint8Array(iv) }, key, new Uint8Array(sealed));
    return new Map(JSON.parse(new TextDecoder().decode(bytes)));
  } catch {
    // There are none, or those of another console.
    return new Map();
  }
}

/** @param {string} agent @param {string} credential */
export async function keepCredential(agent, credential) {
  credentials.set(agent, credential);
  const iv = crypto.getRandomValues(new Uint8Array(12));
  const bytes = new TextEncoder().encode(JSON.stringify([...credentials]));
  const sealed = new Uint8Array(await crypto.subtle.encrypt({ name: "AES-GCM", iv }, key, bytes));
  sessionStorage.setItem(CREDENTIALS, JSON.stringify({ iv: [...iv], sealed: [...sealed] }));
}

/** Reads the address anew. */
export function recall() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const name of IN_ADDRESS) place[name] = given.get(name) ?? "";
}

/** @param {Partial<typeof place>} wanted */
export function linkTo(wanted) {
  const pairs = IN_ADDRESS.map((name) => [name, wanted[name] ?? ""]);
  return `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

/** @param {Partial<typeof place>} change */
export function remember(change) {
  Object.assign(place, change);
  sessionStorage.setItem(SKILL, place.skill);
  history.replaceState(null, "", linkTo(place));
}
