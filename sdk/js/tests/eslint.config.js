// For all JavaScript and TypeScript in the repository but the dashboard's. Run from its root.

import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: ["**/target/", "**/.tidemill/", "**/.venv/", "dashboard/"] },
  js.configs.recommended,
  ...typescript.configs.recommended,
  { languageOptions: { globals: globals.nodeBuiltin }, rules: { eqeqeq: "error" } },
  { rules: { "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_" }] } },
];
