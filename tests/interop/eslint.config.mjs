import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".venv/", ".venv-03/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.nodeBuiltin } },
];
