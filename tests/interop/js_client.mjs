// Checks an agent with the JavaScript SDK 1.x: node js_client.mjs URL [JSONRPC|HTTP+JSON]

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

import { ListTasksRequest, Message, SendMessageRequest, StreamResponse, Task } from "@a2a-js/sdk";
import {
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from "@a2a-js/sdk/client";
import * as errors from "@a2a-js/sdk/errors";

import { baseUrl, commonChecks, fetchWithToken, runChecks, view } from "./checks.mjs";

const TRANSPORTS = { JSONRPC: JsonRpcTransportFactory, "HTTP+JSON": RestTransportFactory };

const binding = process.argv[3] ?? "JSONRPC";
assert.ok(binding in TRANSPORTS, `unknown binding ${binding}`);

const client = await new ClientFactory({
  transports: [new TRANSPORTS[binding]({ fetchImpl: fetchWithToken })],
  cardResolver: new DefaultAgentCardResolver({ fetchImpl: fetchWithToken }),
}).createFromUrl(baseUrl());

const request = (text, ids) =>
  SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }], ...ids },
  });

const viewTask = (task) => view("task", Task.toJSON(task));

async function* viewAll(events) {
  for await (const event of events) {
    const [[key, body]] = Object.entries(StreamResponse.toJSON(event));
    yield view(key.replace("Update", "-update"), body);
  }
}

const agent = {
  speaks03: false,
  errors,
  async send(text, ids) {
    const reply = await client.sendMessage(request(text, ids));
    return "messageId" in reply ? view("message", Message.toJSON(reply)) : viewTask(reply);
  },
  stream: (text) => viewAll(client.sendMessageStream(request(text))),
  subscribe: (id) => viewAll(client.resubscribeTask({ id })),
  get: (id) => client.getTask({ id }).then(viewTask),
  cancel: (id) => client.cancelTask({ id }).then(viewTask),
};

await runChecks(agent, {
  async agent_card() {
    const card = await client.getAgentCard();
    assert.ok(card.name && card.skills.length > 0 && card.capabilities.streaming);
    assert.deepEqual([client.transport.protocolName, client.protocolVersion], [binding, "1.0"]);
  },

  ...commonChecks,

  async list_tasks() {
    const first = await agent.send("first");
    const { contextId } = first;
    await sleep(10); // The order goes by timestamps in milliseconds.
    const second = await agent.send("second", { contextId });

    const params = ListTasksRequest.fromJSON({ contextId, pageSize: 1 });
    for (const expected of [second, first]) {
      const page = await client.listTasks(params);
      const ids = page.tasks.map((task) => task.id);
      assert.deepEqual([ids, page.totalSize], [[expected.taskId], 2]);
      params.pageToken = page.nextPageToken;
    }
    assert.equal(params.pageToken, "");
  },
});
