// How what others wrote is shown, and the layout.

import assert from "node:assert/strict";
import { test } from "node:test";
import { DESK, MARKUP, choose, field, idle, press, say, see, send, serve, texts, visit } from "./support.mjs";

const probe = await serve("probe");
const desk = await serve(DESK);

const ANSWER = `## Prices

| Tea | Cents |
|---|--:|
| **Sencha** \\| green | 850 |

1. Boil \`a < b\`
   - *gently*
2. Pour 2 * 3 * 4 into snake_case_name

\`\`\`rust
if a && b { "**x**" }
\`\`\`

> Enjoy`;

test("renders Markdown with tables, lists and code", () =>
  visit(desk, async (page) => {
    await say(page, `say ${ANSWER}`);
    await see(page, ".agent blockquote", "Enjoy");
    assert.deepEqual(await texts(page, ".agent :is(h3, th, td)"), ["Prices", "Tea", "Cents", "Sencha | green", "850"]);
    assert.deepEqual(await texts(page, ".agent :is(td strong, ol ul em)"), ["Sencha", "gently"]);
    assert.deepEqual(await texts(page, ".agent code"), ["a < b", 'if a && b { "**x**" }']);
    await see(page, ".agent ol > li", "Pour 2 * 3 * 4 into snake_case_name");
    assert.equal(
      await page
        .locator(".agent td")
        .last()
        .evaluate((cell) => getComputedStyle(cell).textAlign),
      "right",
    );
  }));

test("keeps markup as text, loads no image, and links only to http(s)", () =>
  visit(desk, async (page) => {
    const picture = `${desk.origin}/picture.png`;
    await say(page, `say ${MARKUP}\n\n[click](javascript:window.ran=1) ![picture](${picture})`);
    for (const place of [".turn.caller", ".agent", "#tape"]) await see(page, place, MARKUP);
    await see(page, "#tasks", "<img src=x");
    await see(page, ".agent", "[click](javascript:window.ran=1)");
    await choose(page, "link");
    for (const url of ["javascript:window.ran=2", desk.origin]) {
      await field(page, "url").fill(url);
      await send(page);
      await see(page, "#tape", `page: ${url}`);
    }
    await idle(page);
    const targets = await page.locator("#log a").evaluateAll((links) => links.map((link) => link.title));
    assert.deepEqual(targets, [picture, desk.origin]);
    await page.locator(".caller button").first().click();
    await see(page, "#response", "<script>");
    assert.equal(await page.locator("body :is(img, script, #planted)").count(), 0);
    assert.equal(await page.evaluate(() => window.ran), undefined);
  }));

test("shows Markdown that nests or repeats without end", () =>
  visit(desk, async (page) => {
    const pieces = ["> ", "- ", "*a ", "[", "``a` ", "_a ", "**a*", "|"].map((piece) => piece.repeat(3000));
    await say(page, `say ${pieces.join("x\n\n")}\n\nThe end.`);
    await see(page, ".agent p", /^The end.$/);
  }));

test("sets Hebrew from right to left, also after a Latin word", () =>
  visit(probe, async (page) => {
    await say(page, "iPhone הוא טלפון טוב");
    await idle(page);
    for (const place of [".caller p", ".agent p", "#tape p"]) {
      const [first, last] = await page
        .locator(place)
        .first()
        .evaluate(({ firstChild: text }) => {
          const leftOf = (offset) => {
            const range = new Range();
            range.setStart(text, offset);
            range.setEnd(text, offset + 1);
            return range.getBoundingClientRect().left;
          };
          return [leftOf(0), leftOf(text.length - 1)];
        });
      assert.ok(first > last, place);
    }
  }));

test("follows the system's dark mode, can be switched, and fits a narrow window", () => {
  const use = async (page) => {
    const red = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]));
    assert.ok((await red()) < 50);
    await press(page, "Switch between light and dark");
    assert.ok((await red()) > 200);
    await say(page, "wide".repeat(100));
    await see(page, "#tape", "widewide");
    await choose(page, "total");
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  };
  return visit(probe, use, { colorScheme: "dark", viewport: { width: 360, height: 700 } });
});

test("has the conversation and the timeline in view in a window of 960 px", () => {
  const use = async (page) => {
    await say(page, "hello");
    await see(page, "#timeline", "hello");
    for (const part of ["#skills", "#send", "#tasks", "#timeline li >> nth=0"]) {
      const { x, y, width, height } = await page.locator(part).boundingBox();
      assert.ok(x + width <= 960 && y + height <= 700, part);
    }
    await press(page, "Card");
    await see(page, "#facts", "/invoke");
  };
  return visit(probe, use, { viewport: { width: 960, height: 700 } });
});
