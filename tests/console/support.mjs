// Drives the consoles of real debug binaries in headless Chromium.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

export const TARGET = resolve(import.meta.dirname, process.env.A2A_TARGET ?? "../../target/debug");
export const DESK = "examples/console-probe";
export const TOKEN = "open-sesame-0123456789";
export const MARKUP = `<img src=x onerror="window.ran=1"><script>window.ran=1</script><b id="planted">bold</b>`;
const PATIENCE = 20_000;
const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

const children = [];
const folder = mkdtempSync(join(tmpdir(), "console-"));
const executablePath = process.env.PATH.split(delimiter)
  .map((path) => join(path, "chromium"))
  .find(existsSync);
assert.ok(executablePath, "chromium is not on PATH");
export const browser = await chromium.launch({ executablePath, args: FLAGS });

after(async () => {
  for (const child of children) child.kill("SIGKILL");
  await browser.close();
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});

/** A path that is gone after the tests. */
export const scratch = () => join(folder, randomUUID());

/** Waits until `check` stops throwing. */
export async function eventually(check) {
  const deadline = Date.now() + PATIENCE;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(50);
  }
}

/** Starts a binary. The result has the `address` of its console. */
export async function serve(binary, settings = {}) {
  const env = { A2A_ADDR: "127.0.0.1:0", A2A_STORE: "memory", ...settings };
  const child = spawn(resolve(TARGET, binary), { env, stdio: ["ignore", "ignore", "pipe"] });
  children.push(child);
  const printed = [];
  const address = await new Promise((found, failed) => {
    const giveUp = () => failed(new Error(`${binary} printed no console address: ${printed.join("\n")}`));
    setTimeout(giveUp, PATIENCE).unref();
    child.on("error", failed).on("close", giveUp);
    createInterface(child.stderr).on("line", (line) => {
      printed.push(line);
      const match = line.match(/http:\S+\/_console\/\w+\//);
      if (match) found(match[0]);
    });
  });
  const { host, origin, port } = new URL(address);
  return {
    address,
    origin,
    port,
    printed,
    async kill() {
      child.kill("SIGKILL");
      await once(child, "close", { signal: AbortSignal.timeout(PATIENCE) });
    },
    /** Starts it on the same port, which some connection may hold for a moment. */
    again: (program = binary, changes = {}) =>
      eventually(() => serve(program, { ...settings, ...changes, A2A_ADDR: host })),
    /** Sends a message as another client would, and gives its task. */
    async send(text, { prefix = "", headers, returnImmediately, ...more } = {}) {
      const message = { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }], ...more };
      const response = await fetch(`${origin}${prefix}/invoke/message:send`, {
        method: "POST",
        headers: { "Content-Type": "application/json", ...headers },
        body: JSON.stringify({ message, configuration: { returnImmediately } }),
        signal: AbortSignal.timeout(PATIENCE),
      });
      assert.equal(response.status, 200);
      return (await response.json()).task;
    },
  };
}

/** Runs `use` on a console, and fails on a page error, a CSP violation or a request to another origin. */
export async function visit({ address }, use, { prepare, hash = "", ...options } = {}) {
  const permissions = ["clipboard-read", "clipboard-write"];
  const context = await browser.newContext({ permissions, locale: "en-US", reducedMotion: "reduce", ...options });
  context.setDefaultTimeout(PATIENCE);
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
    await page.goto(address + hash);
    await page.locator("#skills button").first().waitFor();
    await use(page);
    assert.deepEqual(faults, []);
  } finally {
    await context.close();
  }
}

export const see = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
export const press = (page, name) => page.getByRole("button", { name, exact: true }).last().click();
export const field = (page, name) => page.getByRole("textbox", { name, exact: true }).last();
export const choose = (page, skill) => page.locator(`#skills b:text-is("${skill}")`).click();
export const idle = (page) => page.locator('#log[aria-busy="false"]').waitFor();
export const texts = (page, selector) => page.locator(selector).allInnerTexts();
export const seeAll = (page, selector, wanted) =>
  eventually(async () => assert.deepEqual(await texts(page, selector), wanted));

/** Presses a button that sends a message, and gives that message. */
export async function send(page, name = "Send") {
  await idle(page);
  const [request] = await Promise.all([page.waitForRequest("**/invoke"), press(page, name)]);
  return request.postDataJSON().params.message;
}

export async function say(page, text) {
  await idle(page);
  await field(page, "Message").fill(text);
  return send(page);
}

export async function signIn(page, token, news) {
  await page.locator("#credential").fill(token);
  await press(page, "Use");
  await see(page, "#signed", news);
}

/** Whether the text of an element is in the colour of a failure. */
export async function isRed(page, selector) {
  const colour = await page
    .locator(selector)
    .first()
    .evaluate((node) => getComputedStyle(node).color);
  const [red, green, blue] = colour.match(/\d+/g).map(Number);
  return red > green + 80 && red > blue + 80;
}
