// Talks to an agent through the public protocol, and keeps each call to be seen and copied.

import { byId, el, fill, pretty, reason } from "./dom.js";

/** @typedef {{ id: string, name: string, cardPath: string, store: string }} Listing */
/** @typedef {{ label: string, header: string, prefix: string, variable: string }} Scheme */
/** @typedef {{ id: number, method: string, params: object }} Envelope */
/** @typedef {{ url: string, scheme?: Scheme, request: Envelope, responses: string[], dropped: number }} Call */

const HEADERS = { "Content-Type": "application/json", "A2A-Version": "1.0" };
const CALLS_KEPT = 100;
const EVENTS_KEPT = 500;
// Linux refuses an argument above 128 KiB, and a character takes up to three bytes.
const LONGEST_ARGUMENT = 40_000;

/** @type {Call[]} */
const calls = [];
let lastId = 0;

/**
 * `JSON.parse`, but an integer above 2^53 keeps its digits, in a value that `JSON.stringify` writes
 * back unchanged. A browser that cannot do so rounds it, or throws if it has to be `exact`.
 * @param {string} text
 * @returns {any}
 */
export function parse(text, exact = false) {
  const { rawJSON } = /** @type {{ rawJSON?: (text: string) => object }} */ (JSON);
  /** @param {string} _ @param {unknown} value @param {{ source: string }} [context] */
  const keep = (_, value, context) => {
    if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    if (rawJSON && context) return rawJSON(context.source);
    if (exact) throw new Error("This browser cannot send a number above 2^53 exactly.");
    return value;
  };
  return JSON.parse(text, keep);
}

/** @param {string} path */
export async function get(path) {
  const response = await fetch(path, { headers: HEADERS });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return parse(await response.text());
}

/** The first of a card's security schemes that a header can satisfy. @param {any} card @returns {Scheme | undefined} */
function schemeOf(card) {
  for (const scheme of Object.values(card.securitySchemes ?? {})) {
    const key = scheme.apiKeySecurityScheme;
    if (key?.location === "header") {
      return { label: `API key (${key.name})`, header: key.name, prefix: "", variable: "A2A_API_KEY" };
    }
    const byToken = scheme.oauth2SecurityScheme || scheme.openIdConnectSecurityScheme;
    if (byToken || scheme.httpAuthSecurityScheme?.scheme.toLowerCase() === "bearer") {
      return { label: "Bearer token", header: "Authorization", prefix: "Bearer ", variable: "A2A_BEARER_TOKEN" };
    }
  }
}

/** The JSON texts of a response: its events, or its one body. @param {Response} response */
async function* payloads(response) {
  if (!response.body || !response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
    yield await response.text();
    return;
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  try {
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const lines = read.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      // The server writes each event on one line.
      yield* lines.filter((line) => line.startsWith("data:")).map((line) => line.slice(5));
    }
  } finally {
    await reader.cancel();
  }
}

export class Agent {
  credential = "";

  /** @param {Listing} listing @param {any} card */
  constructor(listing, card) {
    this.listing = listing;
    this.card = card;
    this.scheme = schemeOf(card);
    const { url } = card.supportedInterfaces.find((/** @type {any} */ it) => it.protocolBinding === "JSONRPC");
    // The card may say 127.0.0.1 where this page was opened as localhost, which is another origin.
    this.url = location.origin + new URL(url).pathname;
  }

  /** Notes a call, which `results` then makes. @param {string} method @param {object} params @returns {Call} */
  prepare(method, params) {
    const request = { jsonrpc: "2.0", id: ++lastId, method, params };
    const call = { url: this.url, scheme: this.credential || this.required() ? this.scheme : undefined, request };
    calls.unshift({ ...call, responses: [], dropped: 0 });
    calls.splice(CALLS_KEPT);
    return calls[0];
  }

  /** Whether the card leaves no way in for an anonymous caller. */
  required() {
    /** @type {{ schemes?: object }[]} */
    const ways = this.card.securityRequirements ?? [];
    return ways.length > 0 && ways.every((way) => Object.keys(way.schemes ?? {}).length > 0);
  }

  /** @param {Call} call @param {AbortSignal} [signal] */
  async *results(call, signal) {
    const { scheme, credential } = this;
    const headers = { ...HEADERS, ...(scheme && credential && { [scheme.header]: scheme.prefix + credential }) };
    const response = await fetch(call.url, { method: "POST", headers, body: JSON.stringify(call.request), signal });
    for await (const text of payloads(response)) {
      signal?.throwIfAborted();
      if (call.responses.push(text) > EVENTS_KEPT) call.dropped += call.responses.splice(1, 1).length;
      if (!text.trimStart().startsWith("{")) throw new Error(`HTTP ${response.status} ${text}`);
      const { result, error } = parse(text);
      if (error) throw new Error(error.message, { cause: response.status });
      yield result;
    }
  }

  /** @param {string} method @param {object} params */
  async call(method, params) {
    return (await this.results(this.prepare(method, params)).next()).value;
  }
}

/** @param {string} word */
const quote = (word) => `'${word.replaceAll("'", `'\\''`)}'`;

/** The credential is a shell variable, so the command is safe to pass on. @param {Call} call */
function curl({ url, scheme, request }) {
  const body = JSON.stringify(request);
  const lines = [`curl -sSN ${quote(url)}`];
  lines.push(...Object.entries(HEADERS).map(([name, value]) => `-H ${quote(`${name}: ${value}`)}`));
  if (scheme) lines.push(`-H ${quote(`${scheme.header}: ${scheme.prefix}`)}"$${scheme.variable}"`);
  if (body.length <= LONGEST_ARGUMENT) lines.push(`-d ${quote(body)}`);
  else lines.splice(0, 1, `printf %s ${quote(body)} |`, lines[0], "--data-binary @-");
  return lines.join(" \\\n  ");
}

/** @param {string} text */
function indented(text) {
  try {
    return pretty(parse(text));
  } catch {
    return text;
  }
}

/** Opens the dialog with the raw calls. @param {Call | undefined} call */
export function inspect(call = calls[0]) {
  const [choice, copy, dialog] = [byId("calls", "select"), byId("copy", "button"), byId("wire", "dialog")];
  const listed = !call || calls.includes(call) ? [...calls] : [...calls, call];
  fill(choice, ...listed.map(({ request }) => el("option", "", `${request.id} · ${request.method}`)));
  choice.selectedIndex = listed.indexOf(call);
  choice.onchange = () => inspect(listed[choice.selectedIndex]);

  const responses = call?.responses.map(indented) ?? [];
  if (call?.dropped) responses.splice(1, 0, `… ${call.dropped} events not kept …`);
  fill(byId("request"), call ? pretty(call.request) : "No calls yet.");
  fill(byId("response"), responses.join("\n\n"));
  fill(byId("curl"), call && curl(call));
  fill(copy, "Copy as curl");
  copy.disabled = !call;
  copy.onclick = async () => {
    fill(copy, await navigator.clipboard.writeText(curl(call)).then(() => "Copied", reason));
  };
  if (!dialog.open) dialog.showModal();
}
