// Builds the page's elements. Strings only ever become text nodes, so nothing that an agent or a
// caller wrote is read as markup.

/** @typedef {Node | string | false | null | undefined} Child */
/**
 * @typedef {object} Part
 * @property {string} [text]
 * @property {string} [raw]
 * @property {string} [url]
 * @property {unknown} [data]
 * @property {string} [mediaType]
 * @property {string} [filename]
 * @property {Record<string, any>} [metadata]
 */

export const STRUCTURED_INPUT = "https://github.com/a2aproject/experimental-ext-structured-input/tree/main/v1";
// Not SVG, which is a document: opened in a tab of its own it could run scripts.
const RASTER = /^image\/(png|jpeg|gif|webp|avif|bmp)$/;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties A string is the class.
 * @param {Child[]} children
 */
export function el(tag, properties = "", ...children) {
  const node = document.createElement(tag);
  Object.assign(node, typeof properties === "string" ? properties && { className: properties } : properties);
  fill(node, ...children);
  return node;
}

/** @param {Element} node @param {Child[]} children */
export function fill(node, ...children) {
  node.replaceChildren(...children.flatMap((child) => child || []));
}

/**
 * An element of index.html.
 * @template {keyof HTMLElementTagNameMap} [Tag="div"]
 * @param {string} id
 * @param {Tag} [tag]
 */
export function byId(id, tag) {
  return /** @type {HTMLElementTagNameMap[Tag]} */ (document.querySelector(`${tag ?? ""}#${id}`));
}

/** @param {string} label @param {() => unknown} onclick */
export const button = (label, onclick, className = "link") =>
  el("button", { type: "button", className, onclick }, label);

/** `TASK_STATE_INPUT_REQUIRED` as `input-required`. @param {string} state */
export const stateWord = (state) => state.replace("TASK_STATE_", "").toLowerCase().replace("_", "-");

/** @param {string} state */
export const badge = (state) => el("span", `badge ${stateWord(state)}`, stateWord(state).replace("-", " "));

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} value */
export const pretty = (value) => JSON.stringify(value, null, 2);

/** Each short innermost array or object takes one line. @param {unknown} value */
export function json(value) {
  return el("pre", "", pretty(value).replace(/[[{]\n[^[\]{}]{0,80}\n *[\]}]/g, (it) => it.replace(/\n */g, " ")));
}

/** A link only for http(s), since other schemes can run code. @param {string} url */
export function link(url, label = url) {
  if (!/^https?:\/\//i.test(url)) return el("span", "", url);
  return el("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, label);
}

/** The rows of a `dl`, less the empty ones. @param {Record<string, Child>} facts */
export const terms = (facts) =>
  Object.entries(facts).flatMap(([name, value]) => (value ? [el("dt", "", name), el("dd", "", value)] : []));

/** Scrolls after a change, unless the reader has scrolled up. @param {Element} box @param {() => void} change */
export function following(box, change) {
  const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 80;
  change();
  if (atEnd) box.scrollTop = box.scrollHeight;
}

/** @param {string} raw @param {string} name */
function download(raw, name) {
  const bytes = Uint8Array.from(atob(raw), (letter) => letter.charCodeAt(0));
  // A blob shares this page's origin, so it must never have a type that a browser would render.
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {Part} part */
function partView({ text, raw, url, data, mediaType = "", filename }) {
  if (text !== undefined) return el("p", "text", text);
  if (url !== undefined) return el("p", "", filename && `${filename}: `, link(url));
  if (raw === undefined) return json(data ?? null);
  const name = filename || "file";
  const size = Math.floor((raw.replace(/=+$/, "").length * 3) / 4);
  return el(
    "div",
    "file",
    RASTER.test(mediaType) && el("img", { src: `data:${mediaType};base64,${raw}`, alt: name }),
    button(`Download ${name}`, () => download(raw, name)),
    el("small", "", `${mediaType} · ${size.toLocaleString()} bytes`),
  );
}

/** A question's schema is left out: it is shown as a form. @param {Part[]} parts */
export function partViews(parts = []) {
  const forPrograms = ["input_schema", "validation_error"];
  return parts.filter((part) => !forPrograms.includes(part.metadata?.[STRUCTURED_INPUT]?.type)).map(partView);
}
