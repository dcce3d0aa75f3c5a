// Makes a form from a JSON Schema. It checks what it needs to write a value; the agent checks the rest.

import { button, el, fill, pretty, reason } from "./dom.js";
import { parse } from "./rpc.js";

/** @typedef {Record<string, any>} Schema */
/** @typedef {{ node: HTMLElement, read: () => unknown }} Field `read` gives `undefined` for "left out". */
/** @typedef {{ root: Schema, name: string, optional: boolean, depth: number }} Place */

// A recursive type has no last level, so JSON takes over here.
const DEEPEST = 8;
let lastId = 0;

/** Follows a reference, and takes `null` out. @param {Schema} given @param {Schema} root @returns {Schema} */
function simplify(given, root) {
  const { $ref, ...own } = typeof given === "object" ? given : /** @type {Schema} */ ({});
  const target = $ref === "#" ? root : root.$defs?.[$ref?.replace("#/$defs/", "")];
  const { anyOf, oneOf, ...schema } = { ...target, ...own };
  const types = [schema.type ?? []].flat();
  /** @type {Schema[]} */
  const all = anyOf ?? oneOf ?? [];
  const variants = all.filter((variant) => variant.type !== "null");
  const nullable = types.includes("null") || variants.length < all.length;
  if (variants.length === 1 && !schema.properties) return { ...simplify(variants[0], root), ...schema, nullable };

  const constants = (/** @type {Schema} */ it) => ("const" in it ? [it.const] : it.enum);
  const listed = variants.length && variants.every(constants) ? variants.flatMap(constants) : constants(schema);
  const [type, ...others] = types.filter((name) => name !== "null");
  const values = listed?.filter((/** @type {unknown} */ value) => value !== null);
  return { ...schema, type: others.length ? undefined : type, values, variants, nullable };
}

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
const jsonField = (place, value = "") =>
  typed(el("textarea", { className: "json", placeholder: "JSON", spellcheck: false, value }), place, (text) =>
    parse(text, true),
  );

/** Read as text, since a number input would round a 64-bit integer. @param {Schema} schema @param {Place} place */
function numberField({ type, minimum, maximum }, place) {
  const whole = type === "integer";
  /** @param {string} text */
  const magnitude = (text) => (/^-?\d+$/.test(text) ? BigInt(text) : Number(text));
  return typed(el("input", { placeholder: type, autocomplete: "off" }), place, (given) => {
    const text = given.trim();
    if (whole ? !/^-?\d+$/.test(text) : !text || !Number.isFinite(Number(text))) {
      throw new Error(whole ? "Enter a whole number." : "Enter a number.");
    }
    const value = magnitude(text);
    if (minimum !== undefined && value < magnitude(pretty(minimum))) throw new Error(`At least ${pretty(minimum)}.`);
    if (maximum !== undefined && value > magnitude(pretty(maximum))) throw new Error(`At most ${pretty(maximum)}.`);
    return parse(String(value), true);
  });
}

/** @param {unknown[]} values @param {Place} place */
function choiceField(values, { optional }) {
  /** @param {unknown} value */
  const word = (value) => (typeof value === "string" ? value : pretty(value));
  const options = values.map((value, index) => el("option", { value: String(index) }, word(value)));
  const blank = el("option", { value: "" }, optional ? "Not set" : "Choose");
  const node = el("select", { required: !optional }, blank, ...options);
  if (values.length === 1 && !optional) node.selectedIndex = 1;
  return { node, read: () => values[node.selectedIndex - 1] };
}

/** @param {Place} place @returns {Field} */
function booleanField({ optional }) {
  const name = `choice-${++lastId}`;
  const words = ["Yes", "No", ...(optional ? ["Not set"] : [])];
  const radios = words.map((_, index) => el("input", { type: "radio", name, required: true, checked: index === 2 }));
  const node = el("div", "row", ...radios.map((radio, index) => el("label", "option", radio, words[index])));
  return { node, read: () => [true, false][radios.findIndex((radio) => radio.checked)] };
}

/** @param {Schema} schema @param {Place} place @returns {Field} */
function objectField({ properties, required = [] }, place) {
  // The properties come sorted by name; `required` has the order of the source.
  const names = [...new Set([...required, ...Object.keys(properties)])];
  const fields = names.map((name) => field(properties[name], { ...place, name, optional: !required.includes(name) }));
  const entries = () => names.map((name, index) => [name, fields[index].read()]);
  return { node: el("div", "object", ...fields.map(({ node }) => node)), read: () => Object.fromEntries(entries()) };
}

/** @param {Schema} schema @param {Place} place @returns {Field} */
function arrayField({ items, prefixItems, minItems }, place) {
  /** @type {Set<Field>} */
  const rows = new Set();
  const list = el("div", "list");
  const add = (schema = items) => {
    const item = field(schema, { ...place, name: `${place.name} entry`, optional: false });
    const remove = button("Remove", () => {
      rows.delete(item);
      row.remove();
      more.focus();
    });
    const row = list.appendChild(el("div", "item", item.node, !prefixItems && remove));
    rows.add(item);
    return row;
  };
  const more = button(`Add to ${place.name}`, () => focusIn(add()));
  for (const schema of prefixItems ?? Array(Math.min(minItems ?? Number(place.depth <= 3), 20))) add(schema);
  return { node: el("div", "list", list, !prefixItems && more), read: () => [...rows].map((row) => row.read()) };
}

/** For a Rust enum with data. @param {Schema[]} variants @param {Place} place @returns {Field} */
function variantField(variants, place) {
  /** @param {Schema} variant @param {number} index */
  const title = (variant, index) => {
    const tag = Object.values(variant.properties ?? {}).find((property) => property.const)?.const;
    const known = variant.title ?? variant.const ?? variant.enum?.join(", ") ?? tag ?? variant.required?.[0];
    return String(known ?? variant.type ?? index + 1);
  };
  const { node: select } = choiceField(variants.map(title), place);
  const slot = el("div");
  /** @type {Field | undefined} */
  let chosen;
  select.ariaLabel = `Kind of ${place.name}`;
  select.onchange = () => {
    const variant = variants[select.selectedIndex - 1];
    chosen = variant && field(variant, { ...place, name: select.selectedOptions[0].text, optional: false });
    fill(slot, chosen?.node);
  };
  return { node: el("div", "list", select, slot), read: () => chosen?.read() };
}

/** A group cannot be blank, so an optional one has a switch. @param {Place} place @param {() => Field} make */
function group({ name, optional }, make) {
  if (!optional) return make();
  const slot = el("div");
  /** @type {Field | undefined} */
  let inner;
  const onchange = () => {
    inner = inner ? undefined : make();
    fill(slot, inner?.node);
  };
  const toggle = el("label", "option", el("input", { type: "checkbox", onchange }), `Include ${name}`);
  return { node: el("div", "list", toggle, slot), read: () => inner?.read() };
}

/** @param {Schema} schema @param {Place} place @returns {Field} */
function control(schema, place) {
  const { type, values, variants, properties } = schema;
  if (values) return choiceField(values, place);
  if (place.depth > DEEPEST || (variants.length && properties)) return jsonField(place);
  if (variants.length) return variantField(variants, place);
  if (type === "boolean") return booleanField(place);
  if (type === "integer" || type === "number") return numberField(schema, place);
  if (type === "string") return typed(el("textarea", { rows: 1, placeholder: schema.format ?? "" }), place, String);
  if (type === "array") return group(place, () => arrayField(schema, place));
  if (properties && !schema.additionalProperties) return group(place, () => objectField(schema, place));
  return jsonField(place);
}

/** A control with its name and description. @param {Schema} given @param {Place} place @returns {Field} */
function field(given, place) {
  const schema = simplify(given, place.root);
  const optional = place.optional || schema.nullable;
  const { node, read } = control(schema, { ...place, optional, depth: place.depth + 1 });
  const fallback = schema.default != null && `Default: ${pretty(schema.default)}`;
  const help = [schema.description, fallback].filter(Boolean).join(" ");
  const hint = el("small", { id: `hint-${++lastId}` }, help);
  const name = [place.name, optional && el("i", { ariaHidden: "true" }, " optional")];
  node.id = `field-${++lastId}`;
  node.setAttribute("aria-describedby", hint.id);
  const whole =
    node instanceof HTMLDivElement
      ? el("fieldset", "field", el("legend", "", ...name), hint, node)
      : el("div", "field", el("label", { htmlFor: node.id }, ...name), node, hint);
  return { node: whole, read: () => read() ?? (place.optional ? undefined : null) };
}

/** @param {HTMLElement} node */
export function focusIn(node) {
  /** @type {HTMLElement | null} */ (node.querySelector("input, select, textarea"))?.focus();
}

/** Can be switched to JSON, for what a form cannot say. @param {Schema} schema @param {string} name @returns {Field} */
export function schemaForm(schema, name) {
  const place = { root: schema, name, optional: false, depth: 0 };
  const form = field(schema, place);
  const slot = el("div", "", form.node);
  let shown = form;
  const draft = () => {
    try {
      return pretty(form.read());
    } catch {
      return "";
    }
  };
  const toggle = button("Edit as JSON", () => {
    shown = shown === form ? jsonField(place, draft()) : form;
    shown.node.ariaLabel = shown === form ? null : `${name} as JSON`;
    fill(slot, shown.node);
    fill(toggle, shown === form ? "Edit as JSON" : "Back to the form");
  });
  return { node: el("div", "schema", slot, toggle), read: () => shown.read() };
}
