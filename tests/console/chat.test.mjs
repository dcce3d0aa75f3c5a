// The conversation.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import {
  DESK,
  TOKEN,
  choose,
  field,
  idle,
  isRed,
  press,
  say,
  see,
  seeAll,
  send,
  serve,
  signIn,
  texts,
  visit,
} from "./support.mjs";

const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==",
  "base64",
);
const probe = await serve("probe");
const desk = await serve(DESK);

async function copyCurl(page) {
  await idle(page);
  await press(page, "JSON-RPC");
  await press(page, "Copy as curl");
  await see(page, "#copy", "Copied");
  return page.evaluate(() => navigator.clipboard.readText());
}

function run(input, env = {}) {
  return execFileSync("sh", { input, env: { PATH: process.env.PATH, ...env }, encoding: "utf8", timeout: 15_000 });
}

test("shows the card, and each of several agents", async () =>
  visit(await serve("examples/several"), async (page) => {
    await see(page, "h1", "Front desk");
    await see(page, "#skills", "Counts the words of a text.");
    assert.ok(await page.locator("#sign-in").isHidden());
    await say(page, "Ada");
    await see(page, ".agent", "Hello, Ada!");
    await page.getByRole("combobox", { name: "Agent" }).selectOption("Mirror");
    await see(page, "#description", "Says it backwards.");
    await say(page, "one two");
    await see(page, ".agent", "two one");
    await see(page, "#tasks", "one two");
    assert.equal(await page.locator(':is(#log, #tasks):has-text("Ada")').count(), 0);
  }));

test("streams an answer while the task works, into one bubble", () =>
  visit(probe, async (page) => {
    await say(page, "count 10000 20");
    await see(page, ".agent", "0,1,2,");
    await see(page, "#state", "working");
    await press(page, "Cancel task");
    await press(page, "New conversation");
    await say(page, "count 30 10");
    await see(page, "#state", "completed");
    const whole = Array.from({ length: 30 }, (_, index) => `${index},`).join("");
    assert.deepEqual(await page.locator(".agent").allInnerTexts(), [whole]);
    await see(page, "#tape p", whole);
  }));

test("cancels a working task and a waiting one, with one notice each", () =>
  visit(probe, async (page) => {
    for (const [command, shown] of [
      ["hang", "waiting"],
      ["ask", "Which city?"],
    ]) {
      await say(page, command);
      await see(page, ".agent", shown);
      await press(page, "Cancel task");
      await see(page, "#state", "canceled");
      await see(page, `#tasks a:has-text("${command}")`, "canceled");
    }
    await idle(page);
    assert.deepEqual(await texts(page, ".aside"), ["The task was canceled.", "The task was canceled."]);
  }));

test("answers a question in its task, and keeps a conversation until a new one starts", () =>
  visit(probe, async (page) => {
    await say(page, "ask");
    await see(page, "#state", "input required");
    const answer = await say(page, "Oslo");
    await see(page, ".agent", "Weather in Oslo");
    const next = await say(page, "hello");
    assert.ok(answer.taskId && answer.contextId);
    assert.deepEqual([next.taskId, next.contextId], [undefined, answer.contextId]);
    await press(page, "New conversation");
    assert.equal(await page.locator(".turn").count(), 0);
    assert.equal((await say(page, "hello")).contextId, undefined);
  }));

test("keeps a question when a skill is chosen", () =>
  visit(probe, async (page) => {
    await say(page, "ask");
    await see(page, "#state", "input required");
    await choose(page, "total");
    assert.ok((await say(page, "Oslo")).taskId);
    await see(page, ".agent", "Weather in Oslo");
    await field(page, "quantity").waitFor();
  }));

test("answers the question that is shown last, when a conversation has newer tasks", async () => {
  const { id, contextId } = await probe.send("ask");
  await probe.send("hello", { contextId });
  const use = async (page) => {
    await seeAll(page, ".bubble", ["hello", "hello", "ask", "Which city?"]);
    assert.equal((await say(page, "Oslo")).taskId, id);
  };
  await visit(probe, use, { hash: `#context=${contextId}` });
});

test("makes one task of a double click, however slow", async () =>
  visit(await serve("probe"), async (page) => {
    await choose(page, "total");
    await field(page, "quantity").fill("2");
    await field(page, "cents").fill("5");
    await page.locator("#send").hover();
    await page.mouse.down();
    await page.mouse.up();
    await see(page, ".agent", '"cents": 10');
    await idle(page);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await field(page, "cents").fill("6");
    await send(page);
    await see(page, ".agent", '"cents": 12');
    assert.equal(await page.locator(".turn.caller").count(), 2);
  }));

test("shows that another tab has answered the question", () =>
  visit(probe, async (page) => {
    await say(page, "ask");
    await see(page, "#state", "input required");
    const other = await page.context().newPage();
    await other.goto(page.url());
    await see(other, "#prompt", "waiting for you");
    await say(other, "Rome");
    await see(page, "#state", "completed");
    await see(page, ".agent", "Weather in Rome");
    assert.ok(await page.locator("#prompt").isHidden());
  }));

test("shows the tool and the exact arguments of each approval, with Yes and No", () =>
  visit(desk, async (page) => {
    await say(page, "twice paid\u202e052");
    await see(page, ".approval code", "refund");
    await see(page, ".arguments", '"amount": 250');
    await see(page, ".arguments", "paid\\u202e052");
    await idle(page);
    await page.keyboard.press("Enter");
    await page.keyboard.press("Control+Enter");
    assert.equal((await send(page, "Yes")).parts[0].data, true);
    await see(page, ".arguments", "again");
    assert.equal((await send(page, "No")).parts[0].data, false);
    await see(page, "#state", "completed");
    assert.deepEqual((await texts(page, ".caller .bubble")).slice(1), ["Yes", "No"]);
    await see(page, "#timeline > li:has-text('u202e052') > .result", "refunded 250");
    await see(page, "#timeline > li:has-text('again') > .result", "did not approve");
  }));

test("sends files, previews only raster images, and downloads as plain bytes", () =>
  visit(probe, async (page) => {
    const svg = Buffer.from(`<svg xmlns="http://www.w3.org/2000/svg"><script>window.ran=1</script></svg>`);
    await page.locator("#picker").setInputFiles([
      { name: "dot.png", mimeType: "image/png", buffer: PNG },
      { name: "drawing.svg", mimeType: "image/svg+xml", buffer: svg },
      { name: "unwanted.png", mimeType: "image/png", buffer: PNG },
    ]);
    await press(page, "Remove unwanted.png");
    await send(page);
    await see(page, "#state", "completed");
    assert.equal(await page.locator(".agent .file").count(), 2);
    assert.equal(await page.locator(".agent img").evaluate((img) => img.decode().then(() => img.naturalWidth)), 1);
    await page.evaluate(() => {
      const create = URL.createObjectURL;
      URL.createObjectURL = (blob) => ((window.blobType = blob.type), create(blob));
    });
    const [download] = await Promise.all([page.waitForEvent("download"), page.click('.agent :text("drawing.svg")')]);
    assert.deepEqual(readFileSync(await download.path()), svg);
    assert.equal(await page.evaluate(() => window.blobType), "application/octet-stream");
  }));

test("sends a text file as text, whatever type the browser gives it", async () =>
  visit(await serve("examples/files"), async (page) => {
    await choose(page, "sort");
    await page.locator("#picker").setInputFiles([
      { name: "Cargo.toml", mimeType: "application/toml", buffer: Buffer.from("b = 1\na = 2\n") },
      { name: "main.ts", mimeType: "video/mp2t", buffer: Buffer.from("let a;\n") },
    ]);
    await send(page);
    await see(page, ".agent", "Download Cargo.toml");
    await page.locator("#picker").setInputFiles({ name: "dot.png", mimeType: "image/png", buffer: PNG });
    await send(page);
    await see(page, "#log [role=alert]", "image/png");
    await see(page, "#attached", "dot.png");
  }));

test("shows a raw call, and copies a curl command that runs", () =>
  visit(probe, async (page) => {
    const awkward = `it's "$HOME" \`id\` $(id) \\ ! é\nsecond \u202e line`;
    for (const text of [awkward, awkward + "long ".repeat(30_000)]) {
      await say(page, text);
      const command = await copyCurl(page);
      assert.ok(!command.includes("\u202e"));
      const output = run(command);
      assert.ok(output.includes(JSON.stringify(text)) && output.includes("TASK_STATE_COMPLETED"));
      await see(page, "#request", '"method": "SendStreamingMessage"');
      await see(page, "#response", "TASK_STATE_COMPLETED");
      await page.keyboard.press("Escape");
    }
  }));

test("starts a new task at each run of a curl command", () =>
  visit(probe, async (page) => {
    await say(page, "fail");
    const command = await copyCurl(page);
    const own = await page.locator("#response").innerText();
    const ids = [own, ...run(`${command}; echo ===; ${command}`).split("===")].map(
      (text) => text.match(/"id": ?"(.+?)"/)[1],
    );
    assert.equal(new Set(ids).size, 3);
  }));

test("asks for a credential, and keeps it out of storage and of curl", async () =>
  visit(await serve("probe", { A2A_BEARER_TOKEN: TOKEN }), async (page) => {
    await say(page, "whoami");
    await see(page, "#log [role=alert]", "valid token");
    await idle(page);
    assert.equal(await field(page, "Message").inputValue(), "whoami");
    await signIn(page, "wrong", "Refused");
    assert.ok(await isRed(page, "#signed"));
    await signIn(page, TOKEN, "Accepted");
    assert.ok(!(await isRed(page, "#signed")));
    await send(page);
    await see(page, ".agent", 'Some("bearer")');
    await see(page, "#tape", 'Some("bearer")');
    const command = await copyCurl(page);
    assert.match(run(command, { A2A_BEARER_TOKEN: TOKEN }), /TASK_STATE_COMPLETED/);
    assert.match(run(command), /UNAUTHENTICATED/);
    const kept = await page.evaluate(() => JSON.stringify([localStorage, sessionStorage, document.cookie, location]));
    assert.ok(![command, kept, await page.content()].join().includes(TOKEN));
  }));

test("sends an API key in its header, and shows the extended card's skills", async () =>
  visit(await serve(DESK, { DESK_KEY: TOKEN }), async (page) => {
    await see(page, "#credential-name", "API key (X-Key)");
    await signIn(page, TOKEN, "Accepted");
    await see(page, "#skills", "For staff.");
    await press(page, "Calls");
    await see(page, "#request", "GetExtendedAgentCard");
    await see(page, "#curl", `-H 'X-Key: '"$A2A_API_KEY"`);
  }));

test("works by keyboard alone", () =>
  visit(probe, async (page) => {
    const enter = async (text) => {
      await idle(page);
      await page.keyboard.type(text);
      await page.keyboard.press("Enter");
    };
    const tabTo = async (selector, key) => {
      for (let presses = 0; !(await page.locator(`${selector}:focus`).count()); presses++) {
        assert.ok(presses < 40, `${selector} is out of reach`);
        await page.keyboard.press(key);
      }
      await page.keyboard.press("Enter");
    };
    await enter("typed");
    await see(page, ".agent", "typed");
    await tabTo('#skills button:has(b:text-is("sum"))', "Shift+Tab");
    await enter("3");
    await see(page, ".agent", "6 plus what?");
    await enter("1");
    await see(page, ".agent", "8 for anyone");
    await see(page, "#tape", "Step inc");
    await tabTo('#tasks a:has-text("typed")', "Tab");
    await see(page, "#tape", "typed");
    await see(page, "#tasks a:focus", "typed");
  }));
