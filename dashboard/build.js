// Usage: node build.js [FOLDER]    Bundles src/ into FOLDER, by default dist/, which the binary embeds.

import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import process from "node:process";
import { build } from "esbuild";

const here = import.meta.dirname;
const outdir = resolve(process.argv[2] ?? join(here, "dist"));

await build({
  absWorkingDir: here,
  entryPoints: { dashboard: "src/main.tsx", index: "src/index.html", icon: "src/icon.svg" },
  loader: { ".html": "copy", ".svg": "copy" },
  outdir,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome123", "firefox120", "safari17.5"],
  legalComments: "none",
  banner: { js: "/*! The licences of the libraries in this file are in licenses.txt. */" },
  logLevel: "warning",
});

const { packages } = JSON.parse(readFileSync(join(here, "package-lock.json"), "utf8"));
const bundled = Object.entries(packages).filter(([folder, { dev }]) => folder && !dev);
const notices = bundled.map(([folder, { version }]) => {
  const name = folder.split("node_modules/").at(-1);
  return `${name} ${version}\n\n${readFileSync(join(here, folder, "LICENSE"), "utf8").trim()}\n`;
});
writeFileSync(
  join(outdir, "licenses.txt"),
  ["The dashboard includes these libraries.\n", ...notices].join("\n---\n\n"),
);
