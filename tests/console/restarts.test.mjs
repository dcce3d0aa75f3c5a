// The edit-and-run loop.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  DESK,
  TOKEN,
  choose,
  eventually,
  field,
  idle,
  press,
  say,
  scratch,
  see,
  seeAll,
  send,
  serve,
  signIn,
  visit,
} from "./support.mjs";

test("keeps the conversation, the credential and the theme through restarts and reloads", async () => {
  const first = await serve("probe", { A2A_STORE: scratch(), A2A_BEARER_TOKEN: TOKEN });
  await visit(first, async (page) => {
    await signIn(page, TOKEN, "Accepted");
    await press(page, "Switch between light and dark");
    await say(page, "hello");
    await say(page, "ask");
    await see(page, "#state", "input required");
    await idle(page);

    await first.kill();
    await see(page, "#trouble", "unreachable");
    const second = await first.again();
    assert.equal(second.address, first.address);
    await see(page, "#state", "input required");
    await say(page, "Oslo");
    await see(page, ".agent", "Weather in Oslo");

    await second.kill();
    await assert.rejects(page.reload());
    await second.again();
    await eventually(() => page.reload());
    await seeAll(page, ".bubble", ["hello", "hello", "ask", "Which city?", "Oslo", "Weather in Oslo"]);
    await see(page, "#signed", "Accepted");
    assert.equal(await page.locator("html").getAttribute("data-theme"), "dark");
    await say(page, "recall");
    await see(page, ".agent", "hello|ask|Oslo");
  });
});

test("keeps the agent and the skill through a reload, and goes on with a finished conversation", async () =>
  visit(await serve("examples/several"), async (page) => {
    await page.getByRole("combobox", { name: "Agent" }).selectOption("Mirror");
    await page.locator("#skills button").last().click();
    await say(page, "one two");
    await see(page, ".agent", "two one");
    await page.reload();
    await see(page, "h1", "Mirror");
    await see(page, "#skills [aria-pressed=true]", "Says it backwards.");
    await see(page, ".agent", "two one");
    await press(page, "New conversation");
    await press(page, "Continue in chat");
    await see(page, ".agent", "two one");
    assert.ok((await say(page, "three four")).contextId);
  }));

test("follows a working task through a reload, up to its question", async () =>
  visit(await serve("probe"), async (page) => {
    await choose(page, "sum");
    await field(page, "first").fill("4");
    await field(page, "pause").fill("700");
    await send(page);
    await see(page, ".agent", "double,");
    await page.reload();
    await field(page, "Answer").fill("1");
    await send(page);
    await see(page, ".agent", "10 for anyone");
    assert.equal((await page.locator("#log").innerText()).match(/inc,/g).length, 1);
  }));

test("tells the true state when the server dies in mid-stream, and while it is down", async () => {
  const server = await serve("probe", { A2A_STORE: scratch(), A2A_BEARER_TOKEN: TOKEN });
  await visit(server, async (page) => {
    await signIn(page, TOKEN, "Accepted");
    await say(page, "count 10000 50");
    await see(page, ".agent", "0,1,");
    await server.kill();
    await see(page, "#state", "unreachable");
    await signIn(page, TOKEN, /^The server is unreachable/);
    await idle(page);
    await field(page, "Message").fill("anyone there?");
    await press(page, "Send");
    await see(page, "#log [role=alert]", "unreachable");
    await idle(page);
    assert.equal(await field(page, "Message").inputValue(), "anyone there?");

    await server.again();
    await see(page, "#state", "failed");
    await see(page, "#signed", "Accepted");
    assert.ok(await page.locator("#trouble").isHidden());
  });
});

test("shows a model call that a crash cut short, and the one after it", async () => {
  const server = await serve(DESK, { A2A_STORE: scratch() });
  await visit(server, async (page) => {
    await say(page, "hang");
    await see(page, "#timeline .model", "so far");
    await server.kill();
    await server.again();
    await see(page, "#timeline", /Model.*interrupted.*Resumed after a crash.*Model.*so far/);
  });
});

test("says when a restart has lost the conversation, and shows the new program's card", async () => {
  const server = await serve("probe");
  await visit(server, async (page) => {
    await say(page, "hello");
    await see(page, "#state", "completed");
    await server.kill();
    const second = await server.again();
    await see(page, ".aside", "no longer has this conversation");
    assert.equal((await say(page, "again")).contextId, undefined);
    await see(page, ".agent", "again");

    // A program in another folder has another key. Two examples share theirs, as two builds do.
    await second.kill();
    const third = await second.again(DESK);
    await see(page, "#trouble", "another one has its port");
    await page.goto(third.address);
    await see(page, "#skills", "Sends a parcel.");
    await third.kill();
    await third.again("examples/files");
    await see(page, "#skills", "Returns each file");
  });
});
