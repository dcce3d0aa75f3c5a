// Reads and writes JSON without changing it.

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

/** @param {unknown} value */
export const pretty = (value) => JSON.stringify(value, null, 2);

/** As `pretty`, with each short innermost array or object on one line. @param {unknown} value */
export function compact(value) {
  return pretty(value).replace(/[[{]\n[^[\]{}]{0,80}\n *[\]}]/g, (found) => found.replace(/\n */g, " "));
}

/**
 * Escapes the characters of JSON text that have no glyph or reorder their neighbours. With them a
 * model could make a tool's arguments read as something that they are not.
 * @param {string} json
 */
export function visibly(json) {
  /** @param {string} unit */
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return json.replace(/[\p{Cf}\x7f-\x9f\u2028\u2029]/gu, (hidden) => hidden.split("").map(escape).join(""));
}

/**
 * Whether it is a JSON object, and no array or exact number.
 * @param {any} value
 * @returns {value is Record<string, any>}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
