// Saves a streamed answer as Mastra reads it: mastra.mjs URL MESSAGE FILE.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";

import { A2AAgent } from "@mastra/core/a2a";

const [url, message, file] = process.argv.slice(2);
const result = await new A2AAgent({ url }).stream(message);
let shown = "";
for await (const chunk of result.fullStream) {
  if (chunk.type === "text-delta") shown += chunk.payload.text;
}
assert.equal(await result.text, shown);
writeFileSync(file, shown);
