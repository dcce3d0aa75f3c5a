// Talks to an agent through the public protocol.

import { HEADERS, keepCall, keepResponse } from "./calls.js";
import { parse } from "./json.js";
import { credentials } from "./place.js";
import { Admin, Unreachable, connect, fetchText, request } from "./server.js";

/** @import { Call } from "./calls.js" */
/** @typedef {{ id: string, name: string, cardPath: string, store: string }} Listing */
/** @typedef {{ label: string, header: string, prefix: string, variable: string }} Scheme */

export const STRUCTURED_INPUT = "https://github.com/a2aproject/experimental-ext-structured-input/tree/main/v1";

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

/** The JSON texts of a response: its events, or its one body. @param {string} url @param {RequestInit} init */
async function* payloads(url, init) {
  try {
    const response = await fetch(url, init);
    const { status, body } = response;
    if (!body || !response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
      yield { status, text: await response.text() };
      return;
    }
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const lines = read.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      // The server writes each event on one line.
      for (const line of lines) {
        if (line.startsWith("data:")) yield { status, text: line.slice(5) };
      }
    }
  } catch {
    throw new Unreachable();
  }
}

export class Agent {
  /** @param {Listing} listing @param {any} card */
  constructor(listing, card) {
    this.id = listing.id;
    this.listing = listing;
    this.card = card;
    this.scheme = schemeOf(card);
    this.admin = new Admin(listing.id);
    const { url } = card.supportedInterfaces.find((/** @type {any} */ it) => it.protocolBinding === "JSONRPC");
    // The card may say 127.0.0.1 where this page was opened as localhost, which is another origin.
    this.url = location.origin + new URL(url).pathname;
  }

  get credential() {
    return credentials.get(this.id) ?? "";
  }

  /** Whether the card leaves no way in for an anonymous caller. */
  get needsCredential() {
    /** @type {{ schemes?: object }[]} */
    const ways = this.card.securityRequirements ?? [];
    return ways.length > 0 && ways.every((way) => Object.keys(way.schemes ?? {}).length > 0);
  }

  /** Notes a call, which `results` then makes. @param {string} method @param {object} params */
  prepare(method, params) {
    const scheme = this.credential || this.needsCredential ? this.scheme : undefined;
    return keepCall(this.url, scheme, method, params);
  }

  /** @param {Call} call @param {AbortSignal} [signal] */
  async *results(call, signal) {
    // A stranger who has taken the port must get neither the credential nor the message.
    await connect();
    const { scheme, credential } = this;
    const headers = { ...HEADERS, ...(scheme && credential && { [scheme.header]: scheme.prefix + credential }) };
    const body = JSON.stringify(call.request);
    for await (const { status, text } of payloads(call.url, { method: "POST", headers, body, signal })) {
      keepResponse(call, text);
      if (!text.trimStart().startsWith("{")) throw new Error(`HTTP ${status} ${text}`);
      const { result, error } = parse(text);
      if (error) throw new Error(error.message, { cause: status });
      yield result;
    }
  }

  /** @param {string} method @param {object} params */
  async call(method, params) {
    return (await this.results(this.prepare(method, params)).next()).value;
  }
}

/** The agents that the server has now. */
export async function loadAgents() {
  /** @type {Listing[]} */
  const listings = await request("agents");
  const load = async (/** @type {Listing} */ listing) => {
    // A card may be cached for minutes, and the code behind it has just been edited.
    const { text } = await fetchText(listing.cardPath, { headers: HEADERS, cache: "no-store" });
    return new Agent(listing, parse(text));
  };
  return Promise.all(listings.map(load));
}
