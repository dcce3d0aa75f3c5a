// Shows what messages and logs hold: text, JSON and files.

import { button, direction, el, fill, link } from "./dom.js";
import { compact, parse, visibly } from "./json.js";
import { STRUCTURED_INPUT } from "./rpc.js";

/**
 * @typedef {object} Part
 * @property {string} [text]
 * @property {string} [raw]
 * @property {string} [url]
 * @property {any} [data]
 * @property {string} [mediaType]
 * @property {string} [filename]
 * @property {Record<string, any>} [metadata]
 */

// Not SVG, which is a document: opened in a tab of its own it could run scripts.
const RASTER = /^image\/(png|jpeg|gif|webp|avif|bmp)$/;
const MOST_LINES = 16;
const MOST_CHARACTERS = 1200;

/**
 * Puts text in a node. Of a long one only the start shows, until more is asked for.
 * @param {HTMLElement} node
 * @param {string} text
 */
function folded(node, text) {
  const lines = text.split("\n");
  fill(node, text);
  if (lines.length <= MOST_LINES && text.length <= MOST_CHARACTERS) return node;

  const head = lines.slice(0, MOST_LINES / 2).join("\n");
  const start = `${head.slice(0, MOST_CHARACTERS / 2)} …`;
  const size =
    lines.length > MOST_LINES ? `${lines.length.toLocaleString()} lines` : `${text.length.toLocaleString()} characters`;
  const toggle = button(`Show all ${size}`, () => {
    const isOpen = node.classList.toggle("unfolded");
    fill(node, isOpen ? text : start);
    fill(toggle, isOpen ? "Show less" : `Show all ${size}`);
  });
  fill(node, start);
  return el("div", "fold", node, toggle);
}

/** @param {string} text */
export const plain = (text) => folded(el("p", { className: "text", dir: direction(text) }), text);

/** @param {string} text */
export const code = (text, className = "") => folded(el("pre", className), text);

/** @param {unknown} value */
export const json = (value) => code(visibly(compact(value ?? null)));

/** Text that is most likely JSON, such as a tool's arguments. @param {string} text */
export function jsonOrText(text) {
  try {
    return json(parse(text));
  } catch {
    return folded(el("pre", { dir: direction(text) }), text);
  }
}

/** @param {string} raw @param {string} name */
function download(raw, name) {
  const bytes = Uint8Array.from(atob(raw), (letter) => letter.charCodeAt(0));
  // A blob shares this page's origin, so it must never have a type that a browser would render.
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {Part} part @param {(text: string) => HTMLElement} textView */
function partView({ text, raw, url, data, mediaType = "", filename }, textView) {
  if (text !== undefined) return textView(text);
  if (url !== undefined) return el("p", "", filename && `${filename}: `, link(url));
  if (raw === undefined) return json(data);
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

/** What the Structured Input extension says that a part is. @param {Part} part */
export const roleOf = (part) => part.metadata?.[STRUCTURED_INPUT]?.type;

/** A question's schema is left out, since it is shown as a form. @param {Part[]} parts */
export function partViews(parts = [], textView = plain) {
  const forPeople = parts.filter((part) => !["input_schema", "validation_error"].includes(roleOf(part)));
  return forPeople.map((part) => partView(part, textView));
}

/**
 * The tool call that a question asks to approve.
 * @param {Part[]} parts
 * @returns {{ tool: string, arguments: unknown } | undefined}
 */
export function approvalIn(parts = []) {
  if (!parts.some((part) => roleOf(part) === "input_schema" && part.data?.type === "boolean")) return;
  return parts.find(({ data }) => typeof data?.tool === "string" && "arguments" in data)?.data;
}
