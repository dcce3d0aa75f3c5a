// The Markdown that models write, as elements. HTML stays text, and an image is only a link.

import { direction, el, link } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @typedef {{ node: HTMLElement, end: number }} Block `end` is the number of the line after it. */
/** @typedef {(lines: string[], start: number, depth: number) => Block | undefined} Reader */

// Text past these is shown as it is, so that no answer can make the page hang.
const LONGEST = 100_000;
const DEEPEST = 8;
const MOST_COLUMNS = 50;

const FENCE = /^( {0,3})(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) +/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const BULLET = /^( {0,3})(?:[-*+]|(\d{1,9})[.)]) +/;
const SPAN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,1000}?)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"]{0,200}")?\)/,
    /(?<address>https?:\/\/[^\s<>]{0,2000}[^\s<>.,:;!?'")\]*_])/,
    /(?<stars>\*{1,3}|~~)(?<starred>[^\s*~](?:.{0,1000}?[^\s*])??)\k<stars>(?!\*)/,
    /(?<![\p{L}\p{N}_])(?<bars>_{1,3})(?<barred>[^\s_](?:.{0,1000}?[^\s_])??)\k<bars>(?![\p{L}\p{N}_])/u,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "gsu",
);

/** @param {Record<string, string>} found @param {string} whole @param {number} depth @returns {Child} */
function span(found, whole, depth) {
  if (found.escaped) return found.escaped;
  if (found.code) return el("code", { dir: "ltr" }, found.code);
  if (found.address) return link(found.address);
  if (found.target) {
    if (!/^https?:\/\//i.test(found.target)) return whole;
    return link(found.target, ...inline(found.label, depth + 1));
  }
  const marks = found.stars ?? found.bars;
  const inner = inline(found.starred ?? found.barred, depth + 1);
  if (marks === "~~") return el("del", "", ...inner);
  if (marks.length === 3) return el("strong", "", el("em", "", ...inner));
  return el(marks.length === 2 ? "strong" : "em", "", ...inner);
}

/** @param {string} text @returns {Child[]} */
function inline(text, depth = 0) {
  if (depth > DEEPEST) return [text];
  /** @type {Child[]} */
  const children = [];
  let done = 0;
  for (const match of text.matchAll(SPAN)) {
    children.push(text.slice(done, match.index), span(match.groups ?? {}, match[0], depth));
    done = match.index + match[0].length;
  }
  children.push(text.slice(done));
  return children.filter(Boolean);
}

/** @template {keyof HTMLElementTagNameMap} Tag @param {Tag} tag @param {string} text */
function prose(tag, text) {
  const node = el(tag);
  node.dir = direction(text);
  for (const child of inline(text)) node.append(child || "");
  return node;
}

/**
 * The number of the first line from `start` on that does not belong.
 * @param {string[]} lines
 * @param {number} start
 * @param {(line: string, number: number) => boolean} belongs
 */
function endOf(lines, start, belongs) {
  let end = start;
  while (end < lines.length && belongs(lines[end], end)) end++;
  return end;
}

/** @param {string} line */
const indentOf = (line) => line.length - line.trimStart().length;
/** @param {string} line @param {number} width */
const outdent = (line, width) => line.slice(Math.min(width, indentOf(line)));

/** A fence that is still open runs to the end, as in an answer that is being streamed. @type {Reader} */
function code(lines, start) {
  const [, indent, fence] = lines[start].match(FENCE) ?? [];
  if (!fence) return;
  const closes = (/** @type {string} */ line) => line.trim().startsWith(fence) && /^[`~]+$/.test(line.trim());
  const end = endOf(lines, start + 1, (line) => !closes(line));
  const text = lines.slice(start + 1, end).map((line) => outdent(line, indent.length));
  return { node: el("pre", { dir: "ltr", tabIndex: 0 }, el("code", "", text.join("\n"))), end: end + 1 };
}

/** @type {Reader} */
function heading(lines, start) {
  const [marker, hashes] = lines[start].match(HEADING) ?? [];
  if (!marker) return;
  // The page's own headings have the first two levels.
  return { node: prose(hashes.length < 3 ? "h3" : "h4", lines[start].slice(marker.length)), end: start + 1 };
}

/** @type {Reader} */
function rule(lines, start) {
  if (RULE.test(lines[start])) return { node: el("hr"), end: start + 1 };
}

/** @type {Reader} */
function quote(lines, start, depth) {
  const end = endOf(lines, start, (line) => QUOTE.test(line));
  if (end === start) return;
  const inner = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return { node: blocks(el("blockquote", { dir: direction(inner.join(" ")) }), inner, depth + 1), end };
}

/** @type {Reader} */
function list(lines, start, depth) {
  const first = lines[start].match(BULLET);
  if (!first) return;
  const [, indent, number] = first;
  const node = number ? el("ol", { start: Number(number) }) : el("ul");
  const continuesItem = (/** @type {string} */ line) => !line.trim() || indentOf(line) > indent.length + 1;
  let end = start;
  while (end < lines.length) {
    const bullet = lines[end].match(BULLET);
    if (!bullet || Boolean(bullet[2]) !== Boolean(number)) break;
    const width = bullet[0].length;
    const itemEnd = endOf(lines, end + 1, continuesItem);
    const rest = lines.slice(end + 1, itemEnd).map((line) => outdent(line, width));
    node.append(blocks(el("li"), [lines[end].slice(width), ...rest], depth + 1));
    end = itemEnd;
  }
  node.dir = direction(node.textContent ?? "");
  return { node, end };
}

/** @param {string} line */
function cellsOf(line) {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/** The line of dashes under a table's header, cell by cell. @param {string[]} lines @param {number} start */
function columnsAt(lines, start) {
  if (!lines[start].includes("|") || !lines[start + 1]?.includes("-")) return;
  const columns = cellsOf(lines[start + 1]);
  const fits = columns.length === cellsOf(lines[start]).length && columns.length <= MOST_COLUMNS;
  if (fits && columns.every((dashes) => /^:?-+:?$/.test(dashes))) return columns;
}

/** @type {Reader} */
function table(lines, start) {
  const columns = columnsAt(lines, start);
  if (!columns) return;
  /** @param {"th" | "td"} tag @param {string} line */
  const row = (tag, line) => {
    const cells = cellsOf(line).slice(0, columns.length);
    const nodes = cells.map((text) => prose(tag, text));
    for (const [index, node] of nodes.entries()) {
      if (columns[index].endsWith(":")) node.className = columns[index].startsWith(":") ? "center" : "end";
    }
    return el("tr", "", ...nodes);
  };
  const end = endOf(lines, start + 2, (line) => line.includes("|"));
  const body = el("tbody");
  for (const line of lines.slice(start + 2, end)) body.append(row("td", line));
  const whole = el("table", "", el("thead", "", row("th", lines[start])), body);
  return { node: el("div", { className: "table", dir: direction(lines[start]) }, whole), end };
}

/** @param {string[]} lines @param {number} start @returns {Block} */
function paragraph(lines, start) {
  const end = endOf(lines, start + 1, (line, number) => {
    const beginsBlock = [FENCE, HEADING, RULE, QUOTE, BULLET].some((pattern) => pattern.test(line));
    return line.trim() !== "" && !beginsBlock && !columnsAt(lines, number);
  });
  return { node: prose("p", lines.slice(start, end).join("\n")), end };
}

/** @param {HTMLElement} parent @param {string[]} lines @param {number} depth */
function blocks(parent, lines, depth) {
  const readers = depth > DEEPEST ? [] : [code, heading, rule, quote, list, table];
  let start = endOf(lines, 0, (line) => !line.trim());
  while (start < lines.length) {
    let block;
    for (const read of readers) block ??= read(lines, start, depth);
    block ??= paragraph(lines, start);
    parent.append(block.node);
    start = endOf(lines, block.end, (line) => !line.trim());
  }
  return parent;
}

/** @param {string} text */
export function markdown(text) {
  if (text.length > LONGEST) return el("p", { className: "text", dir: direction(text) }, text);
  return blocks(el("div", "markdown"), text.split(/\r?\n/), 0);
}
