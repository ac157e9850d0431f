// Bundles a job into the text that the engine runs: a line of source positions, then a script.
// Usage: node bundle.js TOOLS JOB OUTPUT
// Prints the files that were read, as JSON.

import { existsSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { runInNewContext } from "node:vm";

import { BuildError, Dependencies, installMissing, readManifest } from "./dependencies.js";
import { load } from "./installed.js";

const [tools, job, output] = process.argv.slice(2);
const esbuild = load(tools, "esbuild");
const { TraceMap, decodedMappings } = load(tools, "@jridgewell/trace-mapping");

const isFolder = statSync(job).isDirectory();
const folder = isFolder ? job : dirname(job);
const GLUE = "tidemill-glue";

function findEntry() {
  const { main } = readManifest(folder);
  if (main !== undefined) {
    if (existsSync(join(folder, main))) return join(folder, main);
    throw new BuildError(`"main" in ${join(folder, "package.json")} names ${main}, which does not exist`);
  }
  const sources = [folder, join(folder, "src")]
    .filter((place) => existsSync(place))
    .flatMap((place) =>
      readdirSync(place)
        .sort()
        .map((name) => ({ name, path: join(place, name) })),
    )
    .filter(({ name }) => /\.(ts|js|mjs)$/.test(name) && !/\.(d|test|config)\.\w+$/.test(name));
  const named = ["job", "main", "index"].flatMap((stem) => sources.filter(({ name }) => name.split(".")[0] === stem));
  if (named.length > 0 || sources.length === 1) return (named[0] ?? sources[0]).path;
  throw new BuildError(`cannot tell which file of ${folder} is the job: call it job.ts, or set "main" in package.json`);
}

/** The SDK is in the engine already, so `tidemill` only has to name what it exports. */
async function sdkModule() {
  const entryPoints = [fileURLToPath(new URL("../src/index.ts", import.meta.url))];
  const { metafile } = await esbuild.build({ entryPoints, format: "esm", write: false, metafile: true });
  return `export const { ${Object.values(metafile.outputs)[0].exports.join(", ")} } = __tidemill;`;
}

/** @param {string} entry */
async function glue(entry) {
  /** @type {Record<string, string>} */
  const modules = {
    tidemill: await sdkModule(),
    [GLUE]: `import * as exported from ${JSON.stringify(entry)}; __provide(exported.default);`,
  };
  return {
    name: GLUE,
    /** @param {any} build */
    setup(build) {
      build.onResolve({ filter: /^tidemill(-glue)?$/ }, (/** @type {any} */ { path }) => ({ path, namespace: GLUE }));
      build.onResolve({ filter: /^tidemill\// }, () => ({
        errors: [{ text: 'A job can import only "tidemill" itself' }],
      }));
      build.onLoad({ filter: /./, namespace: GLUE }, (/** @type {any} */ { path }) => ({
        contents: modules[path],
        resolveDir: folder,
      }));
    },
  };
}

/**
 * Keeps of a source map only where the source's line changes. See `Positions` in src/runtime/errors.ts.
 * @param {string} text
 */
function positions(text) {
  const map = new TraceMap(text);
  /** @type {string[]} */
  const sources = map.sources.map(decodeURIComponent);
  const lines = decodedMappings(map).map((/** @type {number[][]} */ segments) => {
    /** @type {number[]} */
    const runs = [];
    for (const [column, source, line] of segments) {
      if (source === undefined || sources[source].startsWith(`${GLUE}:`)) continue;
      if (runs.at(-2) !== source || runs.at(-1) !== line + 1) runs.push(column, source, line + 1);
    }
    return runs.length === 0 ? null : runs;
  });
  return JSON.stringify({ sources, lines });
}

/**
 * The engine has no Unicode tables, so `\p{...}` is spelt out. The bundler has made each such literal a `new RegExp`.
 * @param {string} script
 */
function expandProperties(script) {
  return script.replace(
    /new RegExp\(("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'), "(\w*[uv]\w*)"\)/g,
    (call, literal, flags) => {
      if (!/\\\\p\{/i.test(literal)) return call;
      try {
        const pattern = load(tools, "regexpu-core")(runInNewContext(literal), flags, {
          unicodePropertyEscapes: "transform",
        });
        return `new RegExp(${JSON.stringify(pattern)}, "${flags}")`;
      } catch (error) {
        throw new BuildError(`the regular expression ${literal} is not valid: ${error}`);
      }
    },
  );
}

async function bundle() {
  const entry = isFolder ? findEntry() : job;
  if (isFolder) installMissing(folder);
  const dependencies = new Dependencies(folder);
  const options = {
    entryPoints: [GLUE],
    absWorkingDir: folder,
    outfile: "job.js",
    write: false,
    bundle: true,
    format: "esm",
    target: "es2023",
    platform: "browser",
    conditions: ["worker", "module"],
    define: { "process.env.NODE_ENV": '"production"', global: "globalThis" },
    supported: { "import-meta": false, "regexp-unicode-property-escapes": false },
    banner: { js: '(async function (__tidemill, __provide) { "use strict";' },
    footer: { js: "})" },
    sourcemap: "external",
    sourcesContent: false,
    metafile: true,
    logLevel: "silent",
    plugins: [await glue(entry), dependencies.plugin],
  };
  const { outputFiles, metafile } = await esbuild.build(options).catch(async (/** @type {any} */ { errors }) => {
    throw new BuildError(await explain(errors, dependencies));
  });
  const [map, script] = outputFiles;
  writeFileSync(output, `${positions(map.text)}\n${expandProperties(script.text)}`);
  const inputs = Object.keys(metafile.inputs).map((name) => resolve(folder, name));
  return inputs.filter((file) => existsSync(file));
}

/**
 * @param {any[]} errors
 * @param {Dependencies} dependencies
 */
async function explain(errors, dependencies) {
  const explained = await Promise.all(
    errors.map(async (error) => {
      const refusal = dependencies.explain(error);
      if (refusal !== undefined) return refusal;
      const file = error.location && relative(process.cwd(), resolve(folder, error.location.file));
      const located = { ...error, location: error.location && { ...error.location, file } };
      const [text] = await esbuild.formatMessages([{ ...located, notes: [] }], { kind: "error", color: false });
      return text.replace(/^\S+ \[ERROR\] /, "").trimEnd();
    }),
  );
  return [...new Set(explained)].slice(0, 10).join("\n\n");
}

try {
  console.log(JSON.stringify(await bundle()));
} catch (error) {
  if (!(error instanceof BuildError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
}
