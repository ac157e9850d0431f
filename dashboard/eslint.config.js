import js from "@eslint/js";
import typescript from "typescript-eslint";

const message = "Names, logs and errors come from users, so nothing is parsed as markup.";
const parsers = "/^(dangerouslySetInnerHTML|innerHTML|outerHTML|insertAdjacentHTML)$/";

export default [
  { ignores: ["dist/", "generated/"] },
  js.configs.recommended,
  ...typescript.configs.recommended,
  { rules: { eqeqeq: ["error", "always", { null: "ignore" }] } },
  {
    files: ["src/**"],
    rules: {
      "no-restricted-syntax": ["error", { selector: `:matches(Identifier, JSXIdentifier)[name=${parsers}]`, message }],
    },
  },
  {
    files: ["tests/**"],
    languageOptions: {
      globals: Object.fromEntries(["document", "fetch", "FormData", "Blob"].map((it) => [it, "readonly"])),
    },
  },
];
