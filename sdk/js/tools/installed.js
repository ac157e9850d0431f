import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

/**
 * The pinned tools are installed in the cache, apart from these scripts, which change more often.
 * @param {string} tools
 * @param {string} name
 */
export const load = (tools, name) => createRequire(join(tools, "package.json"))(name);

/**
 * @param {string} tools
 * @param {string} file
 */
export const urlOf = (tools, file) => pathToFileURL(join(tools, "node_modules", file));
