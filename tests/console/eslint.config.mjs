import js from "@eslint/js";
import globals from "globals";

// ESLint sees nothing above its working folder, so `npm run lint` runs it from the repository's root.
export default [
  js.configs.recommended,
  { files: ["a2a-runtime/src/console/page/*.js"], languageOptions: { globals: globals.browser } },
  // The tests hand functions to the browser.
  { files: ["tests/console/*.mjs"], languageOptions: { globals: { ...globals.nodeBuiltin, ...globals.browser } } },
];
