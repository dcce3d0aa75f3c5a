// Draws the rows of a timeline.

import { code, json, jsonOrText, partViews, plain } from "./content.js";
import { badge, el, redraw, say } from "./dom.js";
import { clock, duration } from "./time.js";

/** @import { Content, Row } from "./rows.js" */

/** @param {Content} content */
function contentViews(content) {
  if ("text" in content) return [plain(content.text.trim())];
  if ("code" in content) return [jsonOrText(content.code)];
  if ("json" in content) return [json(content.json)];
  if ("parts" in content) return partViews(content.parts);
  return [el("div", "cause", el("b", "", content.label), code(content.cause))];
}

/** @param {Row} row @param {number} created @returns {HTMLElement} */
function rowView({ title, name, state, tone = "", detail, place, at, took, isUnderWay, body, inner, result }, created) {
  const length = el("small", "took", took !== undefined && duration(took));
  if (isUnderWay) length.dataset.since = String(at);
  const head = el(
    "div",
    "head",
    state ? badge(state) : el("b", "", title, name && " ", name && el("code", "", name)),
    place && el("small", "place", `in ${place}`),
    el("small", "detail", detail),
    length,
    el("time", { title: clock(at) }, `+${duration(at - created)}`),
  );
  return el(
    "li",
    isUnderWay ? `${tone} under-way` : tone,
    head,
    ...body.flatMap(contentViews),
    inner.length > 0 && el("ol", "timeline", ...inner.map((row) => rowView(row, created))),
    result.length > 0 && el("div", "result", ...result.flatMap(contentViews)),
  );
}

/** @param {HTMLElement} list @param {Row[]} rows @param {number} created */
export function drawTimeline(list, rows, created) {
  const items = rows.map((row, index) => {
    return { key: `${created} ${index}`, version: JSON.stringify(row), make: () => rowView(row, created) };
  });
  redraw(list, items);
}

/** Says for how long each thing has been under way. @param {HTMLElement} list */
export function tick(list) {
  for (const node of list.querySelectorAll("small[data-since]")) {
    say(node, `${duration(Date.now() * 1e3 - Number(node.getAttribute("data-since")))} so far`);
  }
}
