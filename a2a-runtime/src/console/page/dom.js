// Builds the page's elements. Strings only ever become text nodes, so nothing that an agent or a
// caller wrote is read as markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {{ key: string, version: string, make: () => Element }} Item */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties A string is the class.
 * @param {Child[]} children
 */
export function el(tag, properties = "", ...children) {
  const node = document.createElement(tag);
  if (typeof properties !== "string") Object.assign(node, properties);
  else if (properties) node.className = properties;
  fill(node, ...children);
  return node;
}

/** @param {Element} node @param {Child[]} children */
export function fill(node, ...children) {
  node.replaceChildren(...children.flatMap((child) => child || []));
}

/**
 * Leaves text that has not changed alone, so that it is not announced again.
 * @param {Element} node
 * @param {string} text
 */
export function say(node, text, className = node.className) {
  if (node.textContent !== text) fill(node, text);
  node.className = className;
}

/** @type {WeakMap<Element, Map<string, { version: string, node: Element }>>} */
const drawn = new WeakMap();

/**
 * Makes these the children. One whose version is unchanged keeps its node, and with it its focus,
 * its selection and what is unfolded.
 * @param {Element} parent
 * @param {Item[]} items
 */
export function redraw(parent, items) {
  const before = drawn.get(parent);
  const now = new Map();
  for (const { key, version, make } of items) {
    const old = before?.get(key);
    now.set(key, old?.version === version ? old : { version, node: make() });
  }
  drawn.set(parent, now);

  const nodes = new Set([...now.values()].map(({ node }) => node));
  for (const child of [...parent.children]) {
    if (!nodes.has(child)) child.remove();
  }
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
  }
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

/** @param {string} label @param {(event: MouseEvent) => unknown} onclick */
export function button(label, onclick, className = "link") {
  return el("button", { type: "button", className, onclick }, label);
}

/** @param {string} state Such as `input-required`. */
export const badge = (state) => el("span", `badge ${state}`, state.replace("-", " "));

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));

/** A link only for http(s), since other schemes can run code. @param {string} url @param {Child[]} label */
export function link(url, ...label) {
  if (!/^https?:\/\//i.test(url)) return el("span", "", url);
  const properties = { href: url, title: url, target: "_blank", rel: "noopener noreferrer" };
  return el("a", properties, ...(label.length ? label : [url]));
}

/** The rows of a `dl`, less the empty ones. @param {Record<string, Child>} facts */
export function terms(facts) {
  return Object.entries(facts).flatMap(([name, value]) => (value ? [el("dt", "", name), el("dd", "", value)] : []));
}

/** Scrolls after a change, unless the reader has scrolled up. @param {Element} box @param {() => void} change */
export function following(box, change) {
  const height = box.scrollHeight - box.clientHeight;
  const atEnd = height - box.scrollTop < 80;
  change();
  if (atEnd && box.scrollHeight - box.clientHeight !== height) box.scrollTop = box.scrollHeight;
}

/** @param {HTMLElement} node */
export function focusIn(node) {
  /** @type {HTMLElement | null} */ (node.querySelector("input, select, textarea, [tabindex]"))?.focus();
}

const RIGHT_TO_LEFT = /[\p{sc=Hebrew}\p{sc=Arabic}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;

/** Goes by most words. `dir="auto"` goes by the first, which may well be a Latin name. @param {string} text */
export function direction(text) {
  const words = text.slice(0, 2000).match(/[\p{L}\p{M}]+/gu) ?? [];
  const rightToLeft = words.filter((word) => RIGHT_TO_LEFT.test(word)).length;
  return rightToLeft > 0 && rightToLeft * 2 >= words.length ? "rtl" : "ltr";
}
