// Drives the console of real debug binaries in headless Chromium.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";

const TARGET = resolve(import.meta.dirname, process.env.A2A_TARGET ?? "../../target/debug");
const TOKEN = "open-sesame-0123456789";
const MARKUP = `<img src=x onerror="window.ran=1"><script>window.ran=1</script><b id="planted">bold</b>`;
const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==",
  "base64",
);
const children = [];
let browser, probe, guarded, several;

/** Starts a binary, and gives the address of its console. */
function serve(binary, settings = {}) {
  const env = { A2A_ADDR: "127.0.0.1:0", A2A_STORE: "memory", ...settings };
  const child = spawn(join(TARGET, binary), { env, stdio: ["ignore", "ignore", "pipe"] });
  children.push(child);
  return new Promise((found, failed) => {
    setTimeout(() => failed(new Error(`${binary} printed no console address`)), 20_000).unref();
    child.on("error", failed);
    createInterface(child.stderr).on("line", (line) => {
      const address = line.match(/http:\S+\/_console\/\w+\//);
      if (address) found(address[0]);
    });
  });
}

before(async () => {
  const paths = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = paths.find(existsSync);
  assert.ok(executablePath, "chromium is not on PATH");
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  browser = await chromium.launch({ executablePath, args });
  probe = await serve("probe");
  guarded = await serve("probe", { A2A_BEARER_TOKEN: TOKEN });
  several = await serve("examples/several");
});

after(async () => {
  for (const child of children) child.kill("SIGKILL");
  await browser?.close();
});

/** Runs `use` on a console, and fails on a page error, a CSP violation or a request to another origin. */
async function visit(address, use, { prepare, ...options } = {}) {
  const context = await browser.newContext({ permissions: ["clipboard-read", "clipboard-write"], ...options });
  context.setDefaultTimeout(15_000);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => {
    const url = request.url();
    if (url.startsWith("http") && new URL(url).origin !== new URL(address).origin) faults.push(url);
  });
  await page.exposeFunction("violated", (directive) => faults.push(directive));
  await page.addInitScript(() => {
    addEventListener("securitypolicyviolation", (event) => window.violated(event.violatedDirective));
  });
  try {
    await prepare?.(page);
    await page.goto(address);
    await page.locator("#skills button").first().waitFor();
    await use(page);
    assert.deepEqual(faults, []);
  } finally {
    await context.close();
  }
}

const see = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const press = (page, name) => page.getByRole("button", { name, exact: true }).last().click();
const field = (page, name) => page.getByRole("textbox", { name, exact: true }).last();
const choose = (page, skill) => page.locator(`#skills b:text-is("${skill}")`).click();
const idle = (page) => page.locator('#log[aria-busy="false"]').waitFor();

async function send(page) {
  await idle(page);
  const [request] = await Promise.all([page.waitForRequest("**/invoke"), press(page, "Send")]);
  return request;
}

async function say(page, text) {
  await field(page, "Message").fill(text);
  return (await send(page)).postDataJSON().params.message;
}

async function copyCurl(page) {
  await idle(page);
  await press(page, "JSON-RPC");
  await press(page, "Copy as curl");
  await see(page, "#copy", "Copied");
  return page.evaluate(() => navigator.clipboard.readText());
}

/** Runs a command under a new message id, since the agent answers a resend from its log. */
function run(command, env = {}) {
  const input = command.replace('"messageId":"', "$&again-");
  return execFileSync("sh", { input, env: { PATH: process.env.PATH, ...env }, encoding: "utf8", timeout: 15_000 });
}

/** Edits the JSON of the responses at `url`, for what the test agents never send. */
function amend(page, url, change) {
  return page.route(url, async (route) => {
    const response = await route.fetch();
    const json = await response.json();
    change(json);
    await route.fulfill({ response, json });
  });
}

test("shows the card, and each of several agents", () =>
  visit(several, async (page) => {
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
    await say(page, "count 30 100");
    await see(page, ".agent", "0,1,");
    assert.doesNotMatch(await page.locator(".agent").innerText(), /29,/);
    await see(page, "#state", "completed");
    const whole = Array.from({ length: 30 }, (_, index) => `${index},`).join("");
    assert.deepEqual(await page.locator(".agent").allInnerTexts(), [whole]);
    await see(page, "#tape p", whole);
  }));

test("cancels a working task and a waiting one", () =>
  visit(probe, async (page) => {
    for (const [command, shown] of [["hang", "waiting"], ["ask", "Which city?"]]) {
      await say(page, command);
      await see(page, ".agent", shown);
      await press(page, "Cancel task");
      await see(page, "#state", "canceled");
      await see(page, `#tasks button:has-text("${command}")`, "canceled");
    }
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

test("picks up a task after a reload", () =>
  visit(probe, async (page) => {
    const pickUp = async (state) => {
      await see(page, "#state", state);
      await page.reload();
      await page.locator("#tasks button").first().click();
      await press(page, "Continue in chat");
      await see(page, "#state", state);
    };
    await choose(page, "sum");
    await field(page, "first").fill("4");
    await field(page, "pause").fill("2500");
    await send(page);
    await pickUp("working");
    await pickUp("input required");
    await field(page, "Answer").fill("1");
    await send(page);
    await see(page, ".agent", "10 for anyone");
    assert.equal((await page.locator("#log").innerText()).match(/inc,/g).length, 1);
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

test("makes a skill's form from its schema", () =>
  visit(probe, async (page) => {
    await choose(page, "total");
    for (const [index, [quantity, cents]] of [["2", "150"], ["3", "10"], ["9", "9"]].entries()) {
      if (index) await press(page, "Add to lines");
      await field(page, "quantity").fill(quantity);
      await field(page, "cents").fill(cents);
    }
    for (const [text, fault] of [["1.5", "Enter a whole number."], ["4294967296", "At most 4294967295."]]) {
      await field(page, "cents").fill(text);
      assert.equal(await field(page, "cents").evaluate((input) => input.validationMessage), fault);
    }
    await press(page, "Remove");
    await send(page);
    await see(page, ".agent", '"cents": 330');
    await press(page, "Edit as JSON");
    await field(page, "Input as JSON").fill('{"order": {"lines": "none"}}');
    await send(page);
    await see(page, "#log [role=alert]", "order.lines");
  }));

test("has controls for enums, booleans, optionals, tuples, maps and recursive types", () => {
  const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
  const schema = {
    ...object({
      size: { enum: ["small", "large"] },
      gift: { type: "boolean" },
      pair: { type: "array", prefixItems: [{ type: "number" }] },
      extras: { type: "object", additionalProperties: { type: "integer" } },
      pay: { oneOf: [{ const: "cash" }, object({ card: { type: "string" } })] },
      tree: { $ref: "#/$defs/Node" },
    }),
    $defs: { Node: object({ next: { anyOf: [{ $ref: "#/$defs/Node" }, { type: "null" }] } }) },
  };
  schema.properties.note = { type: ["string", "null"], description: MARKUP };
  const prepare = (page) =>
    amend(page, "**/agent-card.json", (card) => {
      for (const published of card.capabilities.extensions[0].params.schemas) published.schema = schema;
    });
  const use = async (page) => {
    await choose(page, "total");
    await see(page, "#fields small", MARKUP);
    await page.getByLabel("size").selectOption("large");
    await page.getByRole("radio", { name: "No", exact: true }).check();
    await field(page, "pair entry").fill("-1.5");
    await field(page, "extras").fill('{"a": 1}');
    await page.getByLabel("Kind of pay").selectOption("card");
    await field(page, "card").fill("visa");
    await page.getByLabel("Include next").check();
    assert.deepEqual((await send(page)).postDataJSON().params.message.parts[0].data, {
      size: "large",
      gift: false,
      pair: [-1.5],
      extras: { a: 1 },
      pay: { card: "visa" },
      tree: { next: { next: null } },
    });
  };
  return visit(probe, use, { prepare });
});

test("asks a typed question with a form, keeps large integers exact, and times the steps", () =>
  visit(probe, async (page) => {
    await choose(page, "sum");
    await field(page, "first").fill("9007199254740993");
    await send(page);
    await see(page, ".agent", "18014398509481986 plus what?");
    await field(page, "Answer").fill("2");
    const [part] = (await send(page)).postDataJSON().params.message.parts;
    assert.match(JSON.stringify(part.metadata), /"type":"structured_input","id":"more-1-/);
    await see(page, ".agent", "18014398509481989 for anyone");
    await see(page, '#tape li:has-text("Step inc") pre', "18014398509481989");
    await see(page, '#tape li:has-text("Step double") .took', /\d m?s/);
  }));

test("refuses a large integer where the browser would round it", () => {
  const use = async (page) => {
    await choose(page, "sum");
    await field(page, "first").fill("9007199254740993");
    assert.match(await field(page, "first").evaluate((input) => input.validationMessage), /above 2\^53/);
  };
  return visit(probe, use, { prepare: (page) => page.addInitScript(() => delete JSON.rawJSON) });
});

test("shows the cause of a failure on the tape alone", () =>
  visit(probe, async (page) => {
    await say(page, "fail");
    await see(page, "#tape .cause", "cannot connect to postgres://");
    assert.doesNotMatch(await page.locator("#log").innerText(), /postgres/);
  }));

test("shows what a flow waits for, and the signal that wakes it", async () => {
  const shop = await serve("examples/order", { PAYMENT_SECRET: TOKEN });
  await visit(shop, async (page) => {
    await say(page, "sencha");
    await see(page, "#tape li", "Wait for paid, within 15 min");
    const task = await page.locator("#tape dd").first().innerText();
    await fetch(new URL(`/paid/${task}`, shop), {
      method: "POST",
      headers: { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" },
      body: JSON.stringify({ event: MARKUP, cents: 850 }),
    });
    await see(page, '#tape li:has-text("Signal paid") pre', "850");
    await see(page, '#tape li:has-text("Step try")', "in ship");
    assert.doesNotMatch(await page.locator("#tape").innerText(), /crash|suspended/);
  });
});

test("shows tool calls, and links only to http(s)", () => {
  const records = [
    { tool_call: { id: "1", name: "weather", arguments: MARKUP } },
    { tool_result: { id: "1", output: "sunny" } },
    { usage: { input_tokens: 12, output_tokens: 3 } },
    { artifact: { id: "links", parts: [{ url: "javascript:window.ran=1" }, { url: probe }] } },
  ];
  const prepare = (page) =>
    amend(page, /\/tasks\/[\w-]+\?/, (task) => {
      task.entries.push(...records.map((record, index) => ({ at: task.updated + index * 25_000, record })));
    });
  const use = async (page) => {
    await say(page, "hello");
    await see(page, '#tape li:has-text("Tool call weather")', MARKUP);
    await see(page, '#tape li:has-text("Tool result weather") .took', "25 ms");
    await see(page, "#tape", "12 in, 3 out");
    await see(page, "#tape", "javascript:window.ran=1");
    assert.deepEqual(await page.locator("#tape a").allInnerTexts(), [probe]);
    await page.unrouteAll({ behavior: "ignoreErrors" });
  };
  return visit(probe, use, { prepare });
});

test("keeps markup as text", () =>
  visit(probe, async (page) => {
    await say(page, MARKUP);
    for (const place of [".turn.caller", ".agent", "#tape"]) await see(page, place, MARKUP);
    await see(page, "#tasks", "<img src=x");
    await press(page, "JSON-RPC");
    await see(page, "#response", "<script>");
    assert.equal(await page.locator("body :is(img, script, #planted)").count(), 0);
    assert.equal(await page.evaluate(() => window.ran), undefined);
  }));

test("shows a raw call, and copies a curl command that runs", () =>
  visit(probe, async (page) => {
    const awkward = `it's "$HOME" \`id\` $(id) \\ ! é\nsecond line`;
    for (const text of [awkward, awkward + "long ".repeat(30_000)]) {
      await say(page, text);
      const output = run(await copyCurl(page));
      assert.ok(output.includes(JSON.stringify(text)) && output.includes("TASK_STATE_COMPLETED"));
      await see(page, "#request", '"method": "SendStreamingMessage"');
      await see(page, "#response", "TASK_STATE_COMPLETED");
      await page.keyboard.press("Escape");
    }
  }));

test("asks for a credential, and keeps it out of storage and of curl", () =>
  visit(guarded, async (page) => {
    const signIn = async (token, news) => {
      await page.getByLabel("Bearer token").fill(token);
      await press(page, "Use");
      await see(page, "#signed", news);
    };
    await say(page, "whoami");
    await see(page, "#log [role=alert]", "valid token");
    await idle(page);
    assert.equal(await field(page, "Message").inputValue(), "whoami");
    await signIn("wrong", "Refused");
    await signIn(TOKEN, "Accepted");
    await send(page);
    await see(page, ".agent", 'Some("bearer")');
    await see(page, "#tape", 'Some("bearer")');
    const command = await copyCurl(page);
    assert.match(run(command, { A2A_BEARER_TOKEN: TOKEN }), /TASK_STATE_COMPLETED/);
    assert.match(run(command), /UNAUTHENTICATED/);
    const kept = await page.evaluate(() => JSON.stringify([localStorage, sessionStorage, document.cookie, location]));
    assert.ok(![command, kept, await page.content()].join().includes(TOKEN));
  }));

test("sends an API key in its header, and shows the extended card's skills", () => {
  let extended, key;
  const prepare = async (page) => {
    await amend(page, "**/agent-card.json", (card) => {
      card.securitySchemes = { key: { apiKeySecurityScheme: { location: "header", name: "X-Key" } } };
      card.capabilities.extendedAgentCard = true;
      extended = { ...card, skills: [{ id: "audit", name: "audit", description: "For staff." }] };
    });
    await page.route("**/invoke", (route) => {
      key = route.request().headers()["x-key"];
      return route.fulfill({ json: { result: extended } });
    });
  };
  const use = async (page) => {
    await page.getByLabel("API key (X-Key)").fill(TOKEN);
    await press(page, "Use");
    await see(page, "#skills", "For staff.");
    assert.equal(key, TOKEN);
    await press(page, "Calls");
    await see(page, "#request", "GetExtendedAgentCard");
    await see(page, "#curl", `-H 'X-Key: '"$A2A_API_KEY"`);
  };
  return visit(probe, use, { prepare });
});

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
    await tabTo('#tasks button:has-text("typed")', "Tab");
    await see(page, "#tape", "typed");
    await see(page, "#tasks button:focus", "typed");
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

test("a page on another origin can neither read nor frame the console, nor post to the agent", async (t) => {
  const address = await serve("probe");
  const site = createServer((_, response) => response.setHeader("Content-Type", "text/html").end("<body>"));
  await once(site.listen(0, "127.0.0.1"), "listening");
  const page = await browser.newPage();
  t.after(() => page.close().then(() => site.close()));
  await page.goto(`http://127.0.0.1:${site.address().port}/`);

  const invoke = new URL("/invoke", address).href;
  const message = { messageId: "1", role: "ROLE_USER", parts: [{ text: "hello" }] };
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "SendMessage", params: { message } });
  const json = { method: "POST", body, headers: { "Content-Type": "application/json" } };
  const attempt = (url, init) =>
    page.evaluate(([url, init]) => fetch(url, init).then(() => "answered", () => "blocked"), [url, init]);
  assert.equal(await attempt(address), "blocked");
  assert.equal(await attempt(`${address}agents`), "blocked");
  assert.equal(await attempt(`${address}agents`, { mode: "no-cors" }), "blocked");
  assert.equal(await attempt(invoke, json), "blocked");
  // These need no preflight, so the agent itself has to refuse them: as text/plain, and with no type.
  await attempt(invoke, { method: "POST", body, mode: "no-cors" });
  await attempt(invoke, { method: "POST", body: new TextEncoder().encode(body), mode: "no-cors" });
  const tasks = async () => (await (await fetch(`${address}agents/probe/tasks`)).json()).length;
  assert.equal(await tasks(), 0);
  await fetch(invoke, json);
  assert.equal(await tasks(), 1, "the same call works from outside a browser");

  await page.evaluate((src) => {
    const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { src }));
    return new Promise((loaded) => (frame.onload = () => loaded()));
  }, address);
  assert.equal(await page.frames()[1].locator("#composer").count(), 0);
});
