// The echo agent on @a2a-js/sdk, the official JavaScript SDK.

import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

import { AgentCard, Artifact, TaskState } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { DatabaseTaskStore } from "@a2a-js/sdk/server/database";
import { UserBuilder, agentCardHandler, jsonRpcHandler } from "@a2a-js/sdk/server/express";
import Database from "better-sqlite3";
import express from "express";
import { Kysely, SqliteDialect } from "kysely";

const addr = process.env.A2A_ADDR ?? "127.0.0.1:8080";

const status = (state) => ({ state, timestamp: new Date().toISOString() });
const artifact = (text) => Artifact.fromJSON({ artifactId: "answer", parts: [{ text }] });

const echo = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const text = userMessage.parts[0].content.value;
    const publishTask = (state, artifacts) =>
      bus.publish(AgentEvent.task({ id: taskId, contextId, status: status(state), artifacts, history: [userMessage] }));

    if (text === "idle") {
      publishTask(TaskState.TASK_STATE_WORKING, []);
      await new Promise(() => {});
    } else if (/^stream \d+$/.test(text)) {
      publishTask(TaskState.TASK_STATE_WORKING, []);
      const count = Number(text.split(" ")[1]);
      for (let index = 0; index < count; index++) {
        const chunk = { artifact: artifact(`${index} `), append: index > 0, lastChunk: index + 1 === count };
        bus.publish(AgentEvent.artifactUpdate({ taskId, contextId, ...chunk }));
      }
      bus.publish(AgentEvent.statusUpdate({ taskId, contextId, status: status(TaskState.TASK_STATE_COMPLETED) }));
    } else {
      // One event with the finished task is this SDK's cheapest answer.
      publishTask(TaskState.TASK_STATE_COMPLETED, [artifact(text)]);
    }
    bus.finished();
  },
  async cancelTask() {},
};

function openStore(store) {
  if (store === "memory") {
    return new InMemoryTaskStore();
  }
  const migrate = fileURLToPath(new URL("node_modules/.bin/a2a-db", import.meta.url));
  execFileSync(migrate, ["upgrade", "--url", `sqlite:${store}`]);
  const database = new Database(store);
  database.pragma("journal_mode = WAL");
  return new DatabaseTaskStore(new Kysely({ dialect: new SqliteDialect({ database }) }));
}

const card = AgentCard.fromJSON({
  name: "echo",
  description: "Repeats what it hears",
  version: "1.0.0",
  supportedInterfaces: [{ url: `http://${addr}/invoke`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
  capabilities: { streaming: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
});
const requestHandler = new DefaultRequestHandler(card, openStore(process.env.A2A_STORE ?? "memory"), echo);
const [host, port] = addr.split(":");

express()
  .use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }))
  .use("/invoke", jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }))
  .listen(Number(port), host);
