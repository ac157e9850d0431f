// Builds the component that runs every JavaScript job: StarlingMonkey with the SDK loaded.
// Usage: node engine.js TOOLS WIT_FILE OUTPUT

import { readFile, rm, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";

import { load, urlOf } from "./installed.js";

const [tools, wit, output] = process.argv.slice(2);
const componentizeFile = (/** @type {string} */ file) => urlOf(tools, `@bytecodealliance/componentize-js/${file}`);

/**
 * The engine caps its collected heap at 32 MiB, about a million small objects, and has no setting for it. The slot's
 * budget should be the only limit, so the constant is replaced in the one instruction that stores it.
 * @param {Buffer} engine
 */
function liftHeapLimit(engine) {
  const before = "20064190126a41";
  const site = Buffer.from(`${before}80808010360200`, "hex");
  const at = engine.indexOf(site);
  if (at < 0 || at !== engine.lastIndexOf(site)) throw new Error("this is not the pinned JavaScript engine");
  // -1 in as many bytes, which is read as the largest u32.
  engine.write("ffffff7f", at + before.length / 2, "hex");
  return engine;
}

/**
 * The generated bindings keep each payload until the export returns, so one call that emits much would hold all of it.
 * They also pass an s64 as a negative bigint, on which the engine aborts.
 * @param {string} bindings
 */
function mendBindings(bindings) {
  let freed = 0;
  const mended = bindings
    .replace(/\$import_\w+\$\w+\(.*\b(variant\d+)_1, \1_2\b.*\);/g, (call, payload) => {
      freed++;
      return `${call} if (${payload}_2 !== 0) $dealloc(${payload}_1, ${payload}_2, 1);`;
    })
    .replace("BigInt.asIntN(64, converted)", "BigInt.asUintN(64, converted)");
  if (freed !== 4) throw new Error("these are not the bindings of the pinned componentize-js");
  return mended;
}

const { splicer } = await import(componentizeFile("lib/spidermonkey-embedding-splicer.js").href);
const { spliceBindings } = splicer;
splicer.spliceBindings = (/** @type {unknown[]} */ ...args) => {
  const spliced = spliceBindings(...args);
  return { ...spliced, jsBindings: mendBindings(spliced.jsBindings) };
};

const [sourcePath, engine] = [`${output}.js`, `${output}.engine`];
await load(tools, "esbuild").build({
  entryPoints: [fileURLToPath(new URL("../src/runtime/guest.ts", import.meta.url))],
  absWorkingDir: fileURLToPath(new URL("..", import.meta.url)),
  bundle: true,
  format: "esm",
  target: "es2023",
  external: ["tidemill:*"],
  // Inlines the constants, each of which would cost the interpreter a look-up.
  minifySyntax: true,
  // A global costs it more than a variable of the module.
  banner: { js: "const { Array, BigInt, Date, JSON, Number, Object, Promise } = globalThis;" },
  outfile: sourcePath,
});
await writeFile(engine, liftHeapLimit(await readFile(componentizeFile("lib/starlingmonkey_embedding.wasm"))));

const { componentize } = await import(componentizeFile("src/componentize.js").href);
const { component } = await componentize({
  sourcePath,
  engine,
  witWorld: await readFile(wit, "utf8"),
  worldName: "job",
  disableFeatures: ["http", "fetch-event"],
});
await writeFile(output, component);
await Promise.all([rm(sourcePath), rm(engine)]);
