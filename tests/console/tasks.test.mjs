// Finding tasks.

import assert from "node:assert/strict";
import { test } from "node:test";
import { press, scratch, see, seeAll, serve, texts, visit } from "./support.mjs";

const ANN = { headers: { authorization: "Bearer of-ann" } };
const BOB = { headers: { authorization: "Bearer of-bob" } };
const OPENINGS = "#tasks bdi";

const probe = await serve("probe", { PROBE_CALLERS: "1", A2A_STORE: scratch() });
const failed = await probe.send("fail", BOB);
const waiting = await probe.send("ask", ANN);
await probe.send("", { ...ANN, parts: [{ data: { order: { lines: [] } } }], metadata: { skillId: "total" } });
for (let batch = 0; batch < 18; batch++) {
  await Promise.all(Array.from({ length: 25 }, () => probe.send("filler", ANN)));
}
const newest = Array.from({ length: 50 }, (_, index) => `number ${index}`);
for (const text of newest.toReversed()) await probe.send(text, ANN);

async function find(page, text) {
  await page.getByRole("searchbox").fill(text);
  await page.keyboard.press("Enter");
}

test("pages through the tasks, and filters them by state and skill", () =>
  visit(probe, async (page) => {
    await seeAll(page, OPENINGS, newest.slice(0, 25));
    await press(page, "Older");
    await seeAll(page, OPENINGS, newest.slice(25));
    await press(page, "Newer");
    await seeAll(page, OPENINGS, newest.slice(0, 25));
    await page.getByRole("combobox", { name: "State" }).selectOption("failed");
    await seeAll(page, OPENINGS, ["fail"]);
    await page.getByRole("combobox", { name: "State" }).selectOption("Any state");
    await page.getByRole("combobox", { name: "Skill" }).selectOption("total");
    await seeAll(page, "#tasks b", ["total"]);
  }));

test("opens a task by an id from the log, and by its link", () =>
  visit(probe, async (page) => {
    await find(
      page,
      probe.printed.find((line) => line.includes(failed.id)),
    );
    await see(page, "#tape .cause", "cannot connect");
    const link = await page.locator("#ids a").evaluate((anchor) => anchor.href);
    const other = await page.context().newPage();
    await other.goto(link);
    await see(other, "#tape .cause", "cannot connect");
    await other.goto(link.replace(failed.id, waiting.id));
    await see(other, "#tape", "Which city?");
  }));

test("lists the tasks of a context or a caller, and says when an id is unknown", () =>
  visit(probe, async (page) => {
    await find(page, waiting.contextId);
    await seeAll(page, OPENINGS, ["ask"]);
    await find(page, "bob");
    await seeAll(page, OPENINGS, ["fail"]);
    await find(page, crypto.randomUUID());
    await see(page, "#unfound", "No task");
  }));

test("finds the task of another agent", async () => {
  const several = await serve("examples/several");
  const { id } = await several.send("one two", { prefix: "/mirror" });
  await visit(several, async (page) => {
    await find(page, id);
    await see(page, "h1", "Mirror");
    await see(page, "#tape", "two one");
  });
});

test("gives the date of an older task", () => {
  const prepare = (page) => page.clock.setFixedTime(Date.now() + 3 * 86_400_000);
  return visit(probe, (page) => see(page, "#tasks time", /^[A-Z][a-z]{2} \d+/), { prepare });
});

test("holds the list still under traffic, and follows a chosen task that is not on it", () => {
  const use = async (page) => {
    await seeAll(page, OPENINGS, newest.slice(0, 25));
    await probe.send("latest", ANN);
    await see(page, "#newer", "New tasks");
    await probe.send("Oslo", { ...ANN, taskId: waiting.id });
    await see(page, "#tape .badge", "completed");
    assert.deepEqual(await texts(page, OPENINGS), newest.slice(0, 25));
    await press(page, "New tasks");
    await see(page, OPENINGS, "latest");
  };
  return visit(probe, use, { hash: `#task=${waiting.id}` });
});
