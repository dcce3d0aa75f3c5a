// Makes a form from a JSON Schema.

import { booleanField, choiceField, jsonField, newId, numberField, stringField } from "./controls.js";
import { button, el, fill, focusIn, reason } from "./dom.js";
import { isObject, pretty } from "./json.js";
import { mapValuesOf, simplify, variantsOf } from "./schema.js";

/** @import { Field, Place } from "./controls.js" */
/** @import { Schema } from "./schema.js" */

// A recursive type has no last level, so JSON takes over here.
const DEEPEST = 8;

/** @param {Schema} schema @param {Place} place @returns {Field} */
function objectField({ properties, required = [] }, place) {
  // The properties come sorted by name; `required` has the order of the source.
  const names = [...new Set([...required, ...Object.keys(properties)])];
  const fields = names.map((name) => {
    const value = isObject(place.value) && Object.hasOwn(place.value, name) ? place.value[name] : undefined;
    return field(properties[name], { ...place, name, value, optional: !required.includes(name) });
  });
  const entries = () => names.map((name, index) => [name, fields[index].read()]);
  return { node: el("div", "object", ...fields.map(({ node }) => node)), read: () => Object.fromEntries(entries()) };
}

/**
 * Rows that can be added and removed.
 * @param {string} name
 * @param {any[]} values
 * @param {(value: any) => Field} make
 */
function rowsField(name, values, make) {
  /** @type {Set<Field>} */
  const rows = new Set();
  const list = el("div", "list");
  /** @param {unknown} [value] */
  const add = (value) => {
    const item = make(value);
    const remove = button("Remove", () => {
      rows.delete(item);
      row.remove();
      more.focus();
    });
    const row = list.appendChild(el("div", "item", item.node, remove));
    rows.add(item);
    return row;
  };
  const more = button(`Add to ${name}`, () => focusIn(add()));
  for (const value of values) add(value);
  return { node: el("div", "list", list, more), read: () => [...rows].map((row) => row.read()) };
}

/** @param {Schema} schema @param {Place} place @returns {Field} */
function arrayField({ items, prefixItems, minItems }, place) {
  const given = Array.isArray(place.value) ? place.value : undefined;
  /** @param {Schema} schema @param {string} name @param {unknown} value */
  const entry = (schema, name, value) => unlabelled(field(schema, { ...place, name, value, optional: false }));
  if (!prefixItems) {
    const blanks = Array(Math.min(minItems ?? Number(place.depth <= 3), 20)).fill(undefined);
    return rowsField(place.name, given ?? blanks, (value) => entry(items, `${place.name} entry`, value));
  }
  /** @type {Field[]} */
  const fields = [];
  for (const [index, schema] of prefixItems.entries())
    fields.push(entry(schema, `${place.name} ${index + 1}`, given?.[index]));
  return { node: el("div", "pair", ...fields.map(({ node }) => node)), read: () => fields.map(({ read }) => read()) };
}

/** @param {Schema} values @param {Place} place @returns {Field} */
function mapField(values, place) {
  const given = isObject(place.value) ? Object.entries(place.value) : [];
  const rows = rowsField(place.name, given, ([name, value] = ["", undefined]) => {
    const key = el("input", { value: name, placeholder: "key", ariaLabel: `${place.name} key`, autocomplete: "off" });
    const content = unlabelled(field(values, { ...place, name: `${place.name} value`, value, optional: false }));
    return { node: el("div", "pair", key, content.node), read: () => [key.value, content.read()] };
  });
  const read = () => {
    const entries = /** @type {[string, unknown][]} */ (rows.read());
    if (new Map(entries).size < entries.length) throw new Error(`${place.name} has the same key twice.`);
    return Object.fromEntries(entries);
  };
  return { node: rows.node, read };
}

/** For a Rust enum with data. @param {Schema[]} schemas @param {Place} place @returns {Field} */
function variantField(schemas, place) {
  const variants = schemas.flatMap(variantsOf);
  const given = place.value == null ? undefined : variants.find((variant) => variant.matches(place.value));
  const titles = variants.map(({ title }) => title);
  const { node: select } = choiceField(titles, { ...place, value: given?.title });
  const slot = el("div");
  /** @type {Field | undefined} */
  let content;
  /** @param {unknown} [value] */
  const showContent = (value) => {
    const variant = variants[select.selectedIndex - 1];
    content =
      variant?.content && unlabelled(field(variant.content, { ...place, name: variant.title, value, optional: false }));
    fill(slot, content?.node);
  };
  select.ariaLabel = `Kind of ${place.name}`;
  select.onchange = () => showContent();
  showContent(given?.unwrap(place.value));
  return {
    node: el("div", "list", select, slot),
    read: () => variants[select.selectedIndex - 1]?.wrap(content?.read()),
  };
}

/** A group cannot be blank, so an optional one has a switch. @param {Place} place @param {() => Field} make */
function group({ name, optional, value }, make) {
  if (!optional) return make();
  const slot = el("div");
  const isIncluded = el("input", { type: "checkbox", checked: value != null });
  /** @type {Field | undefined} */
  let inner;
  const show = () => {
    if (isIncluded.checked) inner ??= make();
    fill(slot, isIncluded.checked && inner?.node);
  };
  isIncluded.onchange = show;
  show();
  const node = el("div", "list", el("label", "option", isIncluded, `Include ${name}`), slot);
  return { node, read: () => (isIncluded.checked ? inner?.read() : undefined) };
}

/** @param {Schema} schema @param {Place} place @returns {Field} */
function control(schema, place) {
  const { type, values, variants, properties } = schema;
  const mapValues = mapValuesOf(schema);
  if (values) return choiceField(values, place);
  if (place.depth > DEEPEST || (variants.length && properties)) return jsonField(place);
  if (variants.length) return variantField(variants, place);
  if (type === "boolean") return booleanField(place);
  if (type === "integer" || type === "number") return numberField(schema, place);
  if (type === "string") return stringField(schema, place);
  if (type === "array") return group(place, () => arrayField(schema, place));
  if (mapValues) return group(place, () => mapField(mapValues, place));
  if (properties && !schema.additionalProperties) return group(place, () => objectField(schema, place));
  return jsonField(place);
}

/** A control with its name and description. @param {Schema} given @param {Place} place @returns {Field} */
function field(given, place) {
  const schema = simplify(given, place.root);
  const optional = place.optional || schema.nullable;
  const { node, read, extra } = control(schema, { ...place, optional, depth: place.depth + 1 });
  const fallback = schema.default != null && `Default: ${pretty(schema.default)}`;
  const hint = el("small", { id: newId() }, [schema.description, fallback].filter(Boolean).join(" "));
  const name = [place.name, optional && el("i", { ariaHidden: "true" }, " optional")];
  node.id = newId();
  node.setAttribute("aria-describedby", hint.id);
  const whole =
    node instanceof HTMLDivElement
      ? el("fieldset", "field", el("legend", "", ...name), hint, node)
      : el("div", "field", el("label", { htmlFor: node.id }, ...name), node, extra, hint);
  return { node: whole, read: () => read() ?? (place.optional ? undefined : null) };
}

/** For a field whose surroundings say what it is. A screen reader still gets its name. @param {Field} made */
function unlabelled(made) {
  made.node.classList.add("unlabelled");
  return made;
}

/** Whether all that `given` says is also in `read`. @param {any} read @param {any} given @returns {boolean} */
function holds(read, given) {
  if (given == null) return read == null || read === "";
  if (Array.isArray(given)) return Array.isArray(read) && given.every((item, index) => holds(read[index], item));
  if (isObject(given)) return isObject(read) && Object.entries(given).every(([name, item]) => holds(read[name], item));
  return pretty(read) === pretty(given);
}

/** Can be switched to JSON, for what a form cannot say. @param {Schema} schema @param {string} name @returns {Field} */
export function schemaForm(schema, name) {
  /** @param {unknown} value */
  const placeWith = (value) => ({ root: schema, name, optional: false, depth: 0, value });
  let shown = unlabelled(field(schema, placeWith(undefined)));
  let isJson = false;

  /** @param {unknown} value */
  const asJson = (value) => {
    const made = jsonField(placeWith(value));
    made.node.ariaLabel = `${name} as JSON`;
    return made;
  };
  /** @param {unknown} value */
  const asForm = (value) => {
    const made = unlabelled(field(schema, placeWith(value)));
    if (value === undefined || holds(made.read(), value)) return made;
    throw new Error("The form cannot show all of this JSON.");
  };

  const slot = el("div", "", shown.node);
  const fault = el("small", { className: "failed", role: "alert" });
  const toggle = button("Edit as JSON", () => {
    try {
      shown = isJson ? asForm(shown.read()) : asJson(shown.read());
    } catch (error) {
      return fill(fault, reason(error));
    }
    isJson = !isJson;
    fill(fault);
    fill(slot, shown.node);
    fill(toggle, isJson ? "Back to the form" : "Edit as JSON");
  });
  return { node: el("div", "schema", slot, el("div", "row", toggle, fault)), read: () => shown.read() };
}
