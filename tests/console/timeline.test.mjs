// A task's timeline, and acting on a task from it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { DESK, MARKUP, TOKEN, choose, field, isRed, press, say, see, seeAll, send, serve, texts, visit } from "./support.mjs";

const probe = await serve("probe");
const desk = await serve(DESK, { DESK_NEXT: probe.origin });

const TITLES = "#timeline > li > .head > :first-child";
const row = (title) => `#timeline li:has(> .head:has-text("${title}"))`;

/** Opens the link to a task of `desk`. */
async function look(text, use, options) {
  const { id } = await desk.send(text, options);
  await visit(desk, use, { hash: `#task=${id}` });
}

test("shows text, parallel calls and the answer in order, each result with its call", () =>
  look("weather", async (page) => {
    await seeAll(page, TITLES, ["Message", "Model", "Tool weather", "Tool weather", "Model", "completed"]);
    assert.deepEqual(await texts(page, "#timeline .model p"), ["Let me look.", "That is all."]);
    assert.deepEqual(await texts(page, "#timeline .model .detail"), ["400 tokens in, 25 out", "490 tokens in, 25 out"]);
    assert.deepEqual(await texts(page, "#timeline .work pre"), [
      '{ "city": "Oslo" }',
      "snow",
      '{ "city": "Rome" }',
      "sun",
    ]);
  }));

test("shows why a tool failed or panicked, as a failure, and not in the conversation", () =>
  visit(desk, async (page) => {
    await say(page, "faults");
    await see(page, `${row("Tool")}:has-text('"order": 0') .cause`, "cannot connect to the warehouse");
    await see(page, `${row("Tool")}:has-text('"order": 1') .cause`, /panicked: the index is out of range.*console\.rs/);
    assert.ok(await isRed(page, `${row("Tool")} .detail`));
    await see(page, "#state", "completed");
    assert.doesNotMatch(await page.locator("#log").innerText(), /warehouse|index/);
  }));

test("shows the cause of a failure on the tape alone", () =>
  visit(probe, async (page) => {
    await say(page, "fail");
    await see(page, "#tape .cause", "cannot connect to postgres://");
    assert.doesNotMatch(await page.locator("#log").innerText(), /postgres/);
  }));

test("shows a model call that hangs, and cancels its task", () => {
  const use = async (page) => {
    await see(page, `${row("Model")} .took`, "so far");
    await press(page, "Cancel");
    await seeAll(page, TITLES, ["Message", "Model", "canceled"]);
    await see(page, row("Model"), "interrupted");
    assert.doesNotMatch(await page.locator("#timeline").innerText(), /so far/);
  };
  return look("hang", use, { returnImmediately: true });
});

test("shows a model call that is retried, and one that fails", async () => {
  await look("flaky", (page) => see(page, `${row("Model")}:has-text("That is all.") .cause`, "503: overloaded"));
  await look("down", (page) => see(page, `${row("Model")}.failed .cause`, "401: the key is wrong"));
});

test("shows a summary with its tokens", async () => {
  const { contextId } = await desk.send("hello");
  for (const text of ["one", "two"]) await desk.send(text, { contextId });
  const use = async (page) => {
    await seeAll(page, TITLES, ["Message", "Summary of earlier turns", "Model", "completed"]);
    await see(page, row("Summary"), /tokens.*They said hello/);
  };
  await look("three", use, { contextId });
});

test("folds a long result", () =>
  look("rows", async (page) => {
    const height = () => page.locator("#timeline").evaluate((list) => list.offsetHeight);
    await see(page, ".result", '"row": 0');
    assert.ok((await height()) < 700);
    await press(page, "Show all 3,002 lines");
    await see(page, ".result", '"row": 2999');
    assert.ok((await height()) < 1200);
  }));

test("shows a step's own time, branches and a sleep, and sends the signal that a flow waits for", () => {
  const use = async (page) => {
    await see(page, `${row("Wait for paid")} .took`, "so far");
    await see(page, `${row("Step quote")} .took`, /\d ms/);
    await see(page, row("Sleep cool-off"), "in hotel");
    await see(page, row("Step book"), /in flight.*seat 7A/);
    await press(page, "Signal");
    assert.equal(await field(page, "Signal name").inputValue(), "paid");
    await field(page, "Signal value").fill("a lot");
    await press(page, "Send signal");
    await see(page, "#outcome", "must be JSON");
    await field(page, "Signal value").fill("9007199254740993");
    await press(page, "Send signal");
    await see(page, row("Signal paid"), "9007199254740993");
    await see(page, row("Artifact"), "Paid 9007199254740993.");
    assert.doesNotMatch(await page.locator("#timeline").innerText(), /so far|crash|suspended/);
  };
  return look("", use, { returnImmediately: true, parts: [{ text: "go" }], metadata: { skillId: "trip" } });
});

test("shows a wait's deadline, a signal from the program's own route, and a retry", async () => {
  const shop = await serve("examples/order", { PAYMENT_SECRET: TOKEN });
  await visit(shop, async (page) => {
    await say(page, "sencha");
    await see(page, row("Wait for paid"), "within 15 min");
    const task = await page.locator("#tape dd").first().innerText();
    await fetch(`${shop.origin}/paid/${task}`, {
      method: "POST",
      headers: { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" },
      body: JSON.stringify({ event: MARKUP, cents: 850 }),
    });
    await see(page, `${row("Signal paid")} pre`, "850");
    await see(page, row("Step try"), "in ship");
  });
});

test("shows each call to another agent with its answer", () =>
  visit(desk, async (page) => {
    await choose(page, "relay");
    await field(page, "request").fill("ask");
    await send(page);
    await see(page, row("Remote agent next"), /input required.*ask.*Which city\?/);
    await say(page, "Oslo");
    await see(page, row("Remote agent next"), /completed.*Oslo.*Weather in Oslo/);
    await field(page, "request").fill("fail");
    await send(page);
    await see(page, `${row("Remote agent next")}.failed`, "failed");
  }));
