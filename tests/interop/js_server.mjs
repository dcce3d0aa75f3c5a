// Serves the test agent with the JavaScript SDK 1.x: JSON-RPC at /, REST at /rest.
// It takes a free loopback port and prints its base URL once it is ready.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

import {
  AGENT_CARD_PATH,
  AgentCard,
  Message,
  Task,
  TaskArtifactUpdateEvent,
  TaskStatusUpdateEvent,
} from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import {
  UserBuilder,
  agentCardHandler,
  jsonRpcHandler,
  restHandler,
} from "@a2a-js/sdk/server/express";
import express from "express";

const CHUNKS = ["one ", "two ", "three"];
const SLOW_MS = 7000;

const agentMessage = (text, ids) => ({
  messageId: randomUUID(),
  role: "ROLE_AGENT",
  parts: [{ text }],
  ...ids,
});

/** Publishes the updates of one turn, which writes to a single artifact. */
class Turn {
  #artifactId = randomUUID();

  constructor(bus, ids) {
    this.bus = bus;
    this.ids = ids;
  }

  status(state, text) {
    const status = {
      state: `TASK_STATE_${state}`,
      message: text && agentMessage(text, this.ids),
      timestamp: new Date().toISOString(),
    };
    const update = TaskStatusUpdateEvent.fromJSON({ ...this.ids, status });
    this.bus.publish(AgentEvent.statusUpdate(update));
  }

  write(text, flags) {
    const artifact = { artifactId: this.#artifactId, parts: [{ text }] };
    const update = TaskArtifactUpdateEvent.fromJSON({ ...this.ids, artifact, ...flags });
    this.bus.publish(AgentEvent.artifactUpdate(update));
  }

  finish(text) {
    this.write(text, { lastChunk: true });
    this.status("COMPLETED");
  }
}

/** Picks a behaviour by the message's text. */
class ScriptedExecutor {
  #textsByContext = new Map();
  #cancelers = new Map();

  async execute({ taskId, contextId, task, userMessage }, bus) {
    const text = userMessage.parts.map((part) => part.content.value).join("");
    const earlier = this.#textsByContext.get(contextId) ?? [];
    this.#textsByContext.set(contextId, [...earlier, text]);
    const turn = new Turn(bus, { taskId, contextId });

    if (task) {
      bus.publish(AgentEvent.task(task));
      turn.finish(`Weather in ${text}`);
    } else if (text === "direct") {
      bus.publish(AgentEvent.message(Message.fromJSON(agentMessage("hello", { contextId }))));
    } else {
      const status = { state: "TASK_STATE_SUBMITTED" };
      const created = Task.fromJSON({ id: taskId, contextId, status });
      bus.publish(AgentEvent.task({ ...created, history: [userMessage] }));
      this.#cancelers.set(taskId, () => turn.status("CANCELED"));
      await this.#start(turn, text, earlier);
    }
  }

  async cancelTask(taskId) {
    this.#cancelers.get(taskId)();
  }

  async #start(turn, text, earlier) {
    switch (text) {
      case "stream":
        CHUNKS.forEach((chunk, index) => turn.write(chunk, { append: index > 0 }));
        return turn.finish(CHUNKS.join(""));
      case "ask":
        return turn.status("INPUT_REQUIRED", "Which city?");
      case "recall":
        return turn.finish(earlier.join("|"));
      case "hang":
        turn.status("WORKING", "waiting");
        return new Promise(() => {});
      case "slow":
        await sleep(SLOW_MS);
        return turn.finish("finally");
      case "fail":
        return turn.status("FAILED");
      default:
        return turn.finish(text);
    }
  }
}

const app = express();
const server = app.listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;

const card = AgentCard.fromJSON({
  name: "js-interop",
  description: "Behaves by the text of the message.",
  version: "1.0.0",
  supportedInterfaces: [
    { url: `${url}/`, protocolBinding: "JSONRPC", protocolVersion: "1.0" },
    { url: `${url}/rest`, protocolBinding: "HTTP+JSON", protocolVersion: "1.0" },
  ],
  capabilities: { streaming: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "echo", name: "Echo", description: "Echoes text.", tags: ["echo"] }],
});
const requestHandler = new DefaultRequestHandler(
  card,
  new InMemoryTaskStore(),
  new ScriptedExecutor(),
);
const options = { requestHandler, userBuilder: UserBuilder.noAuthentication };

app.use(`/${AGENT_CARD_PATH}`, agentCardHandler({ agentCardProvider: requestHandler }));
app.use("/rest", restHandler(options));
app.use("/", jsonRpcHandler(options));
console.log(url);
