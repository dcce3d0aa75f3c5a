// Keeps the latest JSON-RPC calls, to be seen and copied.

import { byId, el, fill, reason } from "./dom.js";
import { parse, pretty, visibly } from "./json.js";

/** @import { Scheme } from "./rpc.js" */
/** @typedef {{ jsonrpc: string, id: number, method: string, params: any }} Envelope */
/** @typedef {{ url: string, scheme?: Scheme, request: Envelope, responses: string[], dropped: number }} Call */

export const HEADERS = { "Content-Type": "application/json", "A2A-Version": "1.0" };
const CALLS_KEPT = 100;
const EVENTS_KEPT = 500;
// Linux refuses an argument above 128 KiB, and a character takes up to three bytes.
const LONGEST_ARGUMENT = 40_000;
const NEW_ID = `'"$(od -An -N8 -tx8 /dev/urandom | tr -d ' ')"'`;

/** @type {Call[]} */
const calls = [];
let lastId = 0;

/** @param {string} url @param {Scheme | undefined} scheme @param {string} method @param {object} params */
export function keepCall(url, scheme, method, params) {
  const request = { jsonrpc: "2.0", id: ++lastId, method, params };
  calls.unshift({ url, scheme, request, responses: [], dropped: 0 });
  calls.splice(CALLS_KEPT);
  return calls[0];
}

/** Of a long stream, the first event and the last ones stay. @param {Call} call @param {string} text */
export function keepResponse(call, text) {
  call.responses.push(text);
  if (call.responses.length <= EVENTS_KEPT) return;
  call.responses.splice(1, 1);
  call.dropped++;
}

/** The call that sent this message, if this page did. @param {string} messageId */
export const callOf = (messageId) => calls.find((call) => call.request.params.message?.messageId === messageId);

/** @param {string} word */
const quote = (word) => `'${word.replaceAll("'", `'\\''`)}'`;

/** The credential is a shell variable, so the command is safe to pass on. @param {Call} call */
function curl({ url, scheme, request }) {
  // A terminal may act on a pasted control character, such as by deleting the opening quote.
  let body = quote(visibly(JSON.stringify(request)));
  // The agent answers a message whose id it knows from its log, so each run needs a new one.
  const id = request.params.message?.messageId;
  if (id) body = body.replace(id, () => NEW_ID);

  const lines = [`curl -sSN ${quote(url)}`];
  lines.push(...Object.entries(HEADERS).map(([name, value]) => `-H ${quote(`${name}: ${value}`)}`));
  if (scheme) lines.push(`-H ${quote(`${scheme.header}: ${scheme.prefix}`)}"$${scheme.variable}"`);
  if (body.length <= LONGEST_ARGUMENT) lines.push(`-d ${body}`);
  else lines.splice(0, 1, `printf %s ${body} |`, lines[0], "--data-binary @-");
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
  const listed = !call || calls.includes(call) ? [...calls] : [...calls, call];
  const choice = byId("calls", "select");
  fill(choice, ...listed.map(({ request }) => el("option", "", `${request.id} · ${request.method}`)));
  choice.selectedIndex = listed.indexOf(call);
  choice.onchange = () => inspect(listed[choice.selectedIndex]);

  const responses = call?.responses.map(indented) ?? [];
  if (call?.dropped) responses.splice(1, 0, `… ${call.dropped} events not kept …`);
  fill(byId("request"), call ? pretty(call.request) : "No calls yet.");
  fill(byId("response"), responses.join("\n\n"));
  fill(byId("curl"), call && curl(call));

  const copy = byId("copy", "button");
  fill(copy, "Copy as curl");
  copy.disabled = !call;
  copy.onclick = async () => {
    fill(copy, await navigator.clipboard.writeText(curl(call)).then(() => "Copied", reason));
  };
  const dialog = byId("wire", "dialog");
  if (!dialog.open) dialog.showModal();
}
