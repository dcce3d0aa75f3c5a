// Saves a streamed answer as the AI SDK reads it: ai_provider.mjs URL MESSAGE FILE.

import { writeFileSync } from "node:fs";

import { a2a } from "a2a-ai-provider";
import { streamText } from "ai";

const [url, prompt, file] = process.argv.slice(2);
let shown = "";
for await (const text of streamText({ model: a2a(url), prompt }).textStream) {
  shown += text;
}
writeFileSync(file, shown);
