// Checks an agent with the JavaScript SDK 0.3: node js_client_03.mjs URL

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

import {
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  TaskNotCancelableError,
  TaskNotFoundError,
} from "a2a-sdk-03/client";

import { baseUrl, commonChecks, fetchWithToken, runChecks, view } from "./checks.mjs";

const client = await new ClientFactory({
  transports: [new JsonRpcTransportFactory({ fetchImpl: fetchWithToken })],
  cardResolver: new DefaultAgentCardResolver({ fetchImpl: fetchWithToken }),
}).createFromUrl(baseUrl());

const request = (text, ids) => ({
  message: {
    kind: "message",
    messageId: randomUUID(),
    role: "user",
    parts: [{ kind: "text", text }],
    ...ids,
  },
});

const viewOne = (event) => view(event.kind, event);

async function* viewAll(events) {
  for await (const event of events) yield viewOne(event);
}

const agent = {
  speaks03: true,
  errors: { TaskNotCancelableError, TaskNotFoundError },
  send: (text, ids) => client.sendMessage(request(text, ids)).then(viewOne),
  stream: (text) => viewAll(client.sendMessageStream(request(text))),
  subscribe: (id) => viewAll(client.resubscribeTask({ id })),
  get: (id) => client.getTask({ id }).then(viewOne),
  cancel: (id) => client.cancelTask({ id }).then(viewOne),
};

await runChecks(agent, {
  async agent_card() {
    const card = await client.getAgentCard();
    assert.ok(card.name && card.skills.length > 0 && card.capabilities.streaming);
    assert.match(card.protocolVersion, /^0\.3/);
  },

  ...commonChecks,
});
