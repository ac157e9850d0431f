// Installs a job's npm dependencies, and says why one cannot be used.

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, resolve } from "node:path";

/** Says all that the user needs to know. */
export class BuildError extends Error {}

const ADDON_LOADERS = ["bindings", "node-gyp-build", "node-gyp-build-optional-packages", "@mapbox/node-pre-gyp"];

/** @param {string} folder */
export function readManifest(folder) {
  const file = join(folder, "package.json");
  try {
    return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
  } catch (error) {
    throw new BuildError(`cannot read ${file}: ${error}`);
  }
}

/**
 * Install scripts are not run: what they build could not be used in a job.
 * @param {string} folder
 */
export function installMissing(folder) {
  const { dependencies = {}, devDependencies = {} } = readManifest(folder);
  if (Object.keys(dependencies).every((name) => name === "tidemill")) return;
  const sdk = dependencies.tidemill ?? devDependencies.tidemill;
  if (sdk !== undefined && !sdk.startsWith("file:")) {
    throw new BuildError('the SDK is not in any registry: in package.json, make "tidemill" "file:.tidemill/sdk/js"');
  }
  const npm = (/** @type {string[]} */ ...args) => spawnSync("npm", args, { cwd: folder, encoding: "utf8" });
  if (npm("ls", "--omit=dev").status === 0) return;
  // Omitting them from an existing installation would remove them.
  const omit = existsSync(join(folder, "node_modules")) ? [] : ["--omit=dev"];
  const { status, stderr, error } = npm("install", "--no-save", "--ignore-scripts", "--no-audit", "--no-fund", ...omit);
  if (status !== 0) throw new BuildError(`cannot install the job's dependencies:\n${error?.message ?? stderr.trim()}`);
}

/** Follows which package imports which, to name the one that the job asked for. */
export class Dependencies {
  /** @type {Map<string, string | undefined>} */
  #importers = new Map();
  #folder;

  /** @param {string} folder */
  constructor(folder) {
    this.#folder = folder;
  }

  get plugin() {
    return {
      name: "dependencies",
      setup: (/** @type {any} */ build) =>
        build.onResolve({ filter: /^[^./]/, namespace: "file" }, (/** @type {any} */ { path, importer }) => {
          const name = path.split("/", path.startsWith("@") ? 2 : 1).join("/");
          if (!this.#importers.has(name)) this.#importers.set(name, this.#packageOf(importer)?.name);
        }),
    };
  }

  /**
   * Undefined if the bundler's own message is clear.
   * @param {{ text: string, location?: { file: string, line: number } }} error
   */
  explain({ text, location }) {
    const missing = /^Could not resolve "(.+)"$/.exec(text)?.[1];
    const isAddon = missing?.endsWith(".node") || text.startsWith('No loader is configured for ".node"');
    if (!location || (missing === undefined && !isAddon)) return undefined;
    const place = `${location.file}:${location.line}`;
    if (!isAddon && !isBuiltin(missing ?? "")) {
      if (missing?.startsWith(".")) return undefined;
      return `${place} imports "${missing}", which is not installed: add it to "dependencies" in package.json`;
    }
    const owner = this.#packageOf(resolve(this.#folder, location.file));
    const native = isAddon || owner?.native || ADDON_LOADERS.includes(owner?.name);
    const need = native ? "a native addon" : `Node's built-in module "${missing}"`;
    if (owner === undefined) {
      return `${place} needs ${need}, which a job does not have. Read and write through sources and sinks, and use web APIs such as crypto and TextDecoder.`;
    }
    const chain = [owner.name];
    for (let next; (next = this.#importers.get(chain[0])) !== undefined && !chain.includes(next);) chain.unshift(next);
    const through = chain.length > 1 ? ` (through ${chain.slice(1).join(", ")})` : "";
    return `the dependency ${chain[0]} needs ${need}${through}, so it cannot run in WebAssembly. Replace it with a pure JavaScript package that works in browsers.`;
  }

  /**
   * Undefined for the job's own files.
   * @param {string} file
   */
  #packageOf(file) {
    for (
      let at = dirname(file);
      at !== dirname(at) && !join(this.#folder, "/").startsWith(join(at, "/"));
      at = dirname(at)
    ) {
      const { name } = readManifest(at);
      if (name !== undefined) return { name, native: existsSync(join(at, "binding.gyp")) };
    }
    return undefined;
  }
}
