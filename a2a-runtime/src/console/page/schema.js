// Reads a JSON Schema as a form needs it.

import { isObject } from "./json.js";

/** @typedef {Record<string, any>} Schema */
/**
 * One case of a Rust enum.
 * @typedef {object} Variant
 * @property {string} title
 * @property {Schema} [content] What there is to fill in.
 * @property {(content: any) => unknown} wrap
 * @property {(value: any) => boolean} matches
 * @property {(value: any) => unknown} unwrap
 */

/** @param {Schema} schema @returns {unknown[] | undefined} */
const constantsOf = (schema) => (isObject(schema) && "const" in schema ? [schema.const] : schema.enum);

/** Follows a reference, and takes `null` out. @param {Schema} given @param {Schema} root @returns {Schema} */
export function simplify(given, root) {
  const { $ref, ...own } = isObject(given) ? given : /** @type {Schema} */ ({});
  const target = $ref === "#" ? root : root.$defs?.[$ref?.replace("#/$defs/", "")];
  const { anyOf, oneOf, ...schema } = { ...target, ...own };
  const types = [schema.type ?? []].flat();
  /** @type {Schema[]} */
  const all = anyOf ?? oneOf ?? [];
  const variants = all.filter((variant) => variant.type !== "null");
  const nullable = types.includes("null") || variants.length < all.length;
  if (variants.length === 1 && !schema.properties) return { ...simplify(variants[0], root), ...schema, nullable };

  const listed = variants.length && variants.every(constantsOf) ? variants.flatMap(constantsOf) : constantsOf(schema);
  const [type, ...others] = types.filter((name) => name !== "null");
  const values = listed?.filter((value) => value !== null);
  return { ...schema, type: others.length ? undefined : type, values, variants, nullable };
}

/** The schema of a map's values. @param {Schema} schema @returns {Schema | undefined} */
export function mapValuesOf({ type, properties, additionalProperties, patternProperties = {} }) {
  if (type !== "object" || properties) return;
  const [byPattern] = Object.values(patternProperties);
  return byPattern ?? (isObject(additionalProperties) ? additionalProperties : undefined);
}

/** @param {unknown} value */
function typeOf(value) {
  if (Array.isArray(value)) return "array";
  if (isObject(value)) return "object";
  return typeof value === "object" ? "number" : typeof value;
}

/**
 * The variant's name is no part of its `content`, since the form has a choice for that.
 * @param {Schema} schema
 * @returns {Variant[]}
 */
export function variantsOf(schema) {
  const same = (/** @type {unknown} */ value) => value;
  const constants = constantsOf(schema);
  if (constants) {
    return constants.map((it) => ({
      title: String(it),
      wrap: () => it,
      matches: (value) => value === it,
      unwrap: same,
    }));
  }

  /** @type {[string, Schema][]} */
  const properties = Object.entries(schema.properties ?? {});
  const tag = properties.find(([, property]) => constantsOf(property)?.length === 1);
  if (tag) {
    const [key, property] = tag;
    const [name] = constantsOf(property) ?? [];
    const others = properties.filter(([other]) => other !== key);
    const required = schema.required?.filter((/** @type {string} */ other) => other !== key);
    const content = others.length ? { ...schema, properties: Object.fromEntries(others), required } : undefined;
    const wrap = (/** @type {object} */ rest) => ({ [key]: name, ...rest });
    return [{ title: String(name), content, wrap, matches: (value) => value?.[key] === name, unwrap: same }];
  }

  if (properties.length === 1 && schema.additionalProperties === false) {
    const [[name, content]] = properties;
    const matches = (/** @type {unknown} */ value) => isObject(value) && name in value;
    return [{ title: name, content, wrap: (inner) => ({ [name]: inner }), matches, unwrap: (value) => value[name] }];
  }

  const type = schema.type === "integer" ? "number" : schema.type;
  /** @type {string[]} */
  const required = schema.required ?? [];
  const matches = (/** @type {any} */ value) => typeOf(value) === type && required.every((name) => name in value);
  const title = String(schema.title ?? schema.required?.join(", ") ?? schema.type ?? "other");
  return [{ title, content: schema, wrap: same, matches, unwrap: same }];
}
