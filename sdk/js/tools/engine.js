// Builds the component that runs every JavaScript job: StarlingMonkey with the SDK loaded.
// Usage: node engine.js TOOLS WIT_FILE OUTPUT

import { readFile, rm, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";

import { load, urlOf } from "./installed.js";

const [tools, wit, output] = process.argv.slice(2);
const componentizeFile = (/** @type {string} */ file) => urlOf(tools, `@bytecodealliance/componentize-js/${file}`);

/**
 * The engine has no settings for its collector, so the instructions that store its defaults are replaced by others of
 * the same length. They are given in hexadecimal, and hold for the pinned version only.
 */
const COLLECTOR_PATCHES = [
  // No cap on the heap but the slot's budget. It was 32 MiB, which is about a million small objects.
  ["20064190126a4180808010360200", "20064190126a41ffffff7f360200"],
  // A slot holds an instance for each task, so each should collect early. The nursery: at most 8 MiB, not 64.
  ["4280809080808080800437029412", "4280809080808080c00037029412"],
  // The least heap from which a full collection's threshold is reckoned: 12 MiB, not 27.
  ["428080c08d808080a00637029c12", "4280808086808080a00637029c12"],
  // The same for buffers and long strings: 12 MiB, not 38.
  ["4280808093808080083703d812", "4280808086808080083703d812"],
];

/** @param {Buffer} engine */
function tuneCollector(engine) {
  for (const [before, after] of COLLECTOR_PATCHES) {
    const at = engine.indexOf(before, 0, "hex");
    if (at < 0 || engine.includes(before, at + 1, "hex")) throw new Error("this is not the pinned JavaScript engine");
    engine.write(after, at, "hex");
  }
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
await writeFile(engine, tuneCollector(await readFile(componentizeFile("lib/starlingmonkey_embedding.wasm"))));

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
