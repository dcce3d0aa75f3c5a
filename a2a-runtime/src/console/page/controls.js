// The controls for single values. Each checks what it needs to write a value; the agent checks the rest.

import { el, reason } from "./dom.js";
import { parse, pretty } from "./json.js";

/** @import { Schema } from "./schema.js" */
/**
 * @typedef {{ node: HTMLElement, read: () => unknown, extra?: HTMLElement }} Field `read` gives `undefined` for
 *   "left out".
 */
/**
 * @typedef {{ root: Schema, name: string, optional: boolean, depth: number, value: any }} Place `value` is the one
 *   to begin with.
 */

let lastId = 0;
export const newId = () => `control-${++lastId}`;

/**
 * A control whose text `decode` turns into a value, or refuses by throwing.
 * @param {HTMLInputElement | HTMLTextAreaElement} node
 * @param {Place} place
 * @param {(text: string) => unknown} decode
 * @returns {Field}
 */
function typed(node, { optional }, decode) {
  const read = () => (node.value === "" ? undefined : decode(node.value));
  node.required = !optional;
  node.oninput = () => {
    try {
      read();
      node.setCustomValidity("");
    } catch (error) {
      node.setCustomValidity(reason(error));
    }
  };
  return { node, read };
}

/** @param {Place} place */
export function jsonField(place) {
  const value = pretty(place.value) ?? "";
  const node = el("textarea", { className: "json", placeholder: "JSON", spellcheck: false, value });
  return typed(node, place, (text) => parse(text, true));
}

/** Read as text, since a number input would round a 64-bit integer. @param {Schema} schema @param {Place} place */
export function numberField({ type, minimum, maximum }, place) {
  const isWhole = type === "integer";
  /** @param {string} text */
  const magnitude = (text) => (/^-?\d+$/.test(text) ? BigInt(text) : Number(text));
  const value = place.value == null ? "" : pretty(place.value);
  return typed(el("input", { placeholder: type, autocomplete: "off", value }), place, (given) => {
    const text = given.trim();
    if (isWhole && !/^-?\d+$/.test(text)) throw new Error("Enter a whole number.");
    if (!text || !Number.isFinite(Number(text))) throw new Error("Enter a number.");
    const number = magnitude(text);
    if (minimum !== undefined && number < magnitude(pretty(minimum))) throw new Error(`At least ${pretty(minimum)}.`);
    if (maximum !== undefined && number > magnitude(pretty(maximum))) throw new Error(`At most ${pretty(maximum)}.`);
    return parse(String(number), true);
  });
}

/** The picker is in the browser's time zone, and the value in UTC. @param {Place} place */
function momentField(place) {
  const node = el("input", { type: "datetime-local", step: "1" });
  const given = new Date(place.value ?? NaN);
  const local = given.getTime() - given.getTimezoneOffset() * 60_000;
  if (Number.isFinite(local)) node.value = new Date(local).toISOString().slice(0, 19);
  const shown = node.value;
  return typed(node, place, (text) =>
    text === shown ? place.value : new Date(text).toISOString().replace(".000", ""),
  );
}

/** @param {Schema} schema @param {Place} place @returns {Field} */
export function stringField({ format, minLength }, place) {
  const value = typeof place.value === "string" ? place.value : "";
  if (format === "date") return typed(el("input", { type: "date", value }), place, String);
  if (format === "date-time") return momentField(place);
  const node = el("textarea", { rows: 1, dir: "auto", placeholder: format ?? "", value });
  if (format || minLength > 0) return typed(node, place, String);
  if (!place.optional) return { node, read: () => node.value };

  // A blank box could mean either, and more often means "left out".
  const isEmpty = el("input", { type: "checkbox", checked: place.value === "", ariaLabel: `Send ${place.name} empty` });
  const extra = el("label", { className: "option small", hidden: value !== "" }, isEmpty, "Send empty");
  node.oninput = () => (extra.hidden = node.value !== "");
  return { node, extra, read: () => (node.value || isEmpty.checked ? node.value : undefined) };
}

/** @param {unknown[]} values @param {Place} place */
export function choiceField(values, { optional, value }) {
  /** @param {unknown} it */
  const word = (it) => (typeof it === "string" ? it : pretty(it));
  const options = values.map((it, index) => el("option", { value: String(index) }, word(it)));
  const blank = el("option", { value: "" }, optional ? "Not set" : "Choose");
  const node = el("select", { required: !optional }, blank, ...options);
  node.selectedIndex = values.length === 1 && !optional ? 1 : values.indexOf(value) + 1;
  return { node, read: () => values[node.selectedIndex - 1] };
}

/** @param {Place} place @returns {Field} */
export function booleanField({ optional, value }) {
  const name = newId();
  const words = optional ? ["Yes", "No", "Not set"] : ["Yes", "No"];
  const values = [true, false, undefined];
  const checked = values.indexOf(value ?? undefined);
  const radios = words.map((_, index) =>
    el("input", { type: "radio", name, required: true, checked: index === checked }),
  );
  const node = el("div", "row", ...radios.map((radio, index) => el("label", "option", radio, words[index])));
  return { node, read: () => values[radios.findIndex((radio) => radio.checked)] };
}
