// Who can reach the console.

import assert from "node:assert/strict";
import { once } from "node:events";
import { chmodSync, copyFileSync, mkdirSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { TARGET, TOKEN, browser, eventually, say, scratch, see, serve, signIn, visit } from "./support.mjs";

test("a page on another origin can neither read nor frame the console, nor post to the agent", async (t) => {
  const { address } = await serve("probe");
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
    page.evaluate(
      ([url, init]) =>
        fetch(url, init).then(
          () => "answered",
          () => "blocked",
        ),
      [url, init],
    );
  assert.equal(await attempt(address), "blocked");
  assert.equal(await attempt(`${address}agents`), "blocked");
  assert.equal(await attempt(`${address}agents`, { mode: "no-cors" }), "blocked");
  assert.equal(await attempt(invoke, json), "blocked");
  // These need no preflight, so the agent itself has to refuse them: as text/plain, and with no type.
  await attempt(invoke, { method: "POST", body, mode: "no-cors" });
  await attempt(invoke, { method: "POST", body: new TextEncoder().encode(body), mode: "no-cors" });
  const tasks = async () => (await (await fetch(`${address}agents/probe/tasks`)).json()).tasks.length;
  assert.equal(await tasks(), 0);
  await fetch(invoke, json);
  assert.equal(await tasks(), 1, "the same call works from outside a browser");

  await page.evaluate((src) => {
    const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), { src }));
    return new Promise((loaded) => (frame.onload = () => loaded()));
  }, address);
  assert.equal(await page.frames()[1].locator("#composer").count(), 0);
});

test("tells a program that has taken the port nothing of use", async () => {
  const server = await serve("probe", { A2A_BEARER_TOKEN: TOKEN });
  await visit(server, async (page) => {
    await signIn(page, TOKEN, "Accepted");
    await say(page, "hello");
    await see(page, "#state", "completed");
    await server.kill();

    const heard = [];
    const other = createServer((request, response) => {
      heard.push(JSON.stringify([request.url, request.headers]));
      response.end('{"proof": "0", "run": "0"}');
    });
    try {
      await eventually(() => once(other.listen(server.port, "127.0.0.1"), "listening"));
      await see(page, "#trouble", "another one has its port");
      await signIn(page, TOKEN, "unreachable");
    } finally {
      other.close();
      other.closeAllConnections();
    }
    const key = server.address.split("/").at(-2);
    assert.doesNotMatch(heard.join(), new RegExp(`${key}|${TOKEN}`));
  });
});

test("takes the page's token for one run, and has a key for each port", async () => {
  const server = await serve("probe");
  let url;
  await visit(server, async (page) => {
    url = (await page.waitForRequest(/\/tasks\?/)).url();
  });
  assert.ok(!url.startsWith(server.address));
  assert.equal((await fetch(url)).status, 200);
  const neighbour = await serve("probe");
  assert.equal((await fetch(server.address.replace(server.origin, neighbour.origin))).status, 404);
  await server.kill();
  await server.again();
  assert.equal(await eventually(async () => (await fetch(url)).status), 404);
});

test("keeps its secret private, and does not use one that others can read", async () => {
  const folder = scratch();
  mkdirSync(folder);
  const program = join(folder, "probe");
  copyFileSync(join(TARGET, "probe"), program);
  const first = await serve(program);
  const secret = join(folder, ".a2a-console");
  assert.equal(statSync(secret).mode & 0o777, 0o600);
  await first.kill();
  chmodSync(secret, 0o644);
  const second = await first.again();
  assert.notEqual(second.address, first.address);
  assert.match(second.printed.join(), /open to other users/);
});
