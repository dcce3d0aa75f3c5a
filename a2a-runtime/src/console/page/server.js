// The console's own routes, which give what `Admin` does. access.rs says why there is a handshake.

import { parse } from "./json.js";

/**
 * Times are in microseconds.
 * @typedef {{ id: string, owner: string | null, contextId: string, tape: string, skill: string, state: string,
 *   created: number, updated: number }} Summary
 * @typedef {[kind: string, name: string, occurrence: number]} Segment
 * @typedef {{ at: number, path: Segment[], record: Record<string, any> }} Entry
 * @typedef {Summary & { version: string, entries: Entry[] }} Task
 * @typedef {{ tasks: Summary[], next: string | null }} Page
 */

const KEY = location.pathname.split("/")[2];
const PATIENCE_MS = 10_000;
const NO_SUCH_TASK = 410;

/** The run of the server that has last proved itself. @type {{ run: string, token: string } | undefined} */
let session;
/** @type {Promise<string> | undefined} */
let greeting;

export class Unreachable extends Error {
  constructor(message = "The server is unreachable.") {
    super(message);
  }
}

/** `TASK_STATE_INPUT_REQUIRED` as `input-required`. @param {string} state */
export const stateWord = (state) => state.replace("TASK_STATE_", "").toLowerCase().replace("_", "-");
/** @param {string} state */
export const isWaiting = (state) => state.endsWith("-required");
/** @param {string} state */
export const isOpen = (state) => state === "working" || isWaiting(state);

/** As `sign` in access.rs. @param {string} text */
export async function sign(text) {
  const encoder = new TextEncoder();
  const key = await crypto.subtle.importKey("raw", encoder.encode(KEY), { name: "HMAC", hash: "SHA-256" }, false, [
    "sign",
  ]);
  const digest = new Uint8Array(await crypto.subtle.sign("HMAC", key, encoder.encode(text)));
  return Array.from(digest.slice(0, 16), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {string} path @param {RequestInit} [init] */
export async function fetchText(path, init) {
  try {
    const response = await fetch(path, { ...init, signal: AbortSignal.timeout(PATIENCE_MS) });
    return { status: response.status, text: await response.text() };
  } catch {
    throw new Unreachable();
  }
}

/** Has the server prove that it knows the key, and returns the token of its run. */
async function handshake() {
  const challenge = crypto.randomUUID();
  const { text } = await fetchText(`../hello/${challenge}`);
  if (!text.includes(await sign(`server ${challenge}`))) {
    throw new Unreachable(
      "The server is unreachable: another one has its port. If that is yours, open the address that it prints.",
    );
  }
  const { run } = parse(text);
  session = { run, token: await sign(`page ${run}`) };
  return session.token;
}

/** Names the server's run, which a restart changes. It throws unless the server is the one that gave out this page. */
export async function connect() {
  greeting ??= handshake().finally(() => (greeting = undefined));
  await greeting;
  return session?.run;
}

/** Gives nothing for a response with no content. @param {string} path @param {RequestInit} [init] */
export async function request(path, init) {
  if (!session) await connect();
  let { status, text } = await fetchText(`../${session?.token}/${path}`, init);
  if (status === 404) {
    await connect();
    ({ status, text } = await fetchText(`../${session?.token}/${path}`, init));
  }
  if (status >= 400) throw new Error(text || `HTTP ${status}`, { cause: status });
  return text ? parse(text) : undefined;
}

/** The tasks of one agent, whoever owns them. */
export class Admin {
  /** @param {string} agentId */
  constructor(agentId) {
    this.base = `agents/${encodeURIComponent(agentId)}/tasks`;
  }

  /** @param {Record<string, string>} filter @returns {Promise<Page>} */
  search(filter) {
    const given = Object.entries(filter).filter(([, value]) => value);
    return request(`${this.base}?${new URLSearchParams(given)}`);
  }

  /**
   * Gives `known` itself if that is still right, and nothing if there is no such task.
   * @param {string} id
   * @param {Task} [known]
   * @returns {Promise<Task | undefined>}
   */
  async task(id, known) {
    try {
      return (await request(`${this.base}/${encodeURIComponent(id)}?version=${known?.version ?? ""}`)) ?? known;
    } catch (error) {
      if (error instanceof Error && error.cause === NO_SUCH_TASK) return undefined;
      throw error;
    }
  }

  /** @param {string} id @returns {Promise<string | null>} */
  opening(id) {
    return request(`${this.base}/${id}/opening`);
  }

  /** @param {string} id */
  cancel(id) {
    return request(`${this.base}/${id}/cancel`, { method: "POST" });
  }

  /** @param {string} id @param {string} name @param {string} json */
  signal(id, name, json) {
    return request(`${this.base}/${id}/signal?${new URLSearchParams({ name })}`, { method: "POST", body: json });
  }
}
