import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { fails, folderOf, succeeds, write } from "./support.js";

const printing = (imports, expression) =>
  `import { job } from "tidemill";\n${imports}\nexport default job((env) => { env.fromIter([${expression}]).print(); });\n`;

/** A project that depends on the first of these packages, which are installed from folders. */
function projectWith(packages) {
  const [first] = Object.keys(packages);
  const files = Object.entries(packages).flatMap(([name, own]) =>
    Object.entries({ "package.json": { name, version: "1.0.0" }, ...own }).map(([file, text]) => [
      `vendor/${name}/${file}`,
      text,
    ]),
  );
  const dependencies = Object.fromEntries(Object.keys(packages).map((name) => [name, `file:vendor/${name}`]));
  const job = printing(`import value from "${first}";`, "value");
  return folderOf({ ...Object.fromEntries(files), "package.json": { dependencies }, "job.js": job });
}

test("a single JavaScript file is built again only when it or an import changes", () => {
  const folder = folderOf({
    "jobs/hello.mjs": printing('const { word } = await import("../shared/word.js");', "word"),
    "shared/word.js": 'export const word = "one";',
  });
  const run = () => succeeds(["run", join(folder, "jobs/hello.mjs")]);
  const [first, second] = [run(), run()];
  assert.deepEqual([first.lines, second.lines], [["one"], ["one"]]);
  assert.match(first.stderr, /Bundling hello\.mjs/);
  assert.doesNotMatch(second.stderr, /Bundling/);
  write(folder, { "shared/word.js": 'export const word = "two";' });
  assert.deepEqual(run().lines, ["two"]);
});

test("a package runs without its sources", () => {
  const folder = folderOf({
    "src/main.ts": printing('import data from "./data.json";', "data as number"),
    "src/data.json": "7",
  });
  const wasm = join(folderOf(), "job.wasm");
  succeeds(["build", folder, "-o", wasm]);
  write(folder, { "src/data.json": "8" });
  assert.deepEqual(succeeds(["run", wasm]).lines, ["7"]);
});

test("a dependency is installed from the registry and bundled", () => {
  const folder = folderOf({
    "package.json": { dependencies: { ms: "2.1.3" } },
    "job.ts": printing('import ms from "ms";', 'ms("2h")'),
  });
  assert.deepEqual(succeeds(["run", folder]).lines, ["7200000"]);
});

test("a dependency's install script is not run, and its browser build is used", () => {
  const manifest = { name: "portable", version: "1.0.0", browser: { fs: false }, scripts: { install: "touch ran" } };
  const folder = projectWith({
    portable: { "package.json": manifest, "index.js": 'require("fs"); module.exports = 3;' },
  });
  assert.deepEqual(succeeds(["run", folder]).lines, ["3"]);
  assert.ok(!existsSync(join(folder, "vendor/portable/ran")));
});

test("a dependency that needs Node fails the build by name", () => {
  const folder = projectWith({
    reader: { "index.js": 'module.exports = require("helper");' },
    helper: { "index.js": 'module.exports = require("node:fs");' },
  });
  assert.match(
    fails(["build", folder]),
    /dependency reader needs Node's built-in module "node:fs" \(through helper\).*Replace it/,
  );
});

test("a dependency with a native addon fails the build by name", () => {
  const folder = projectWith({
    fast: { "index.js": 'module.exports = require("./fast.node");', "fast.node": "\x7fELF" },
  });
  assert.match(fails(["build", folder]), /dependency fast needs a native addon.*Replace it/);
});

for (const [name, source, expected] of [
  ["a syntax error", printing("const n: number = ;", "1"), /job\.ts:2:\d+/],
  ["a built-in module", printing('import fs from "fs";', "fs"), /job\.ts:2 needs Node's built-in module "fs"/],
  ["a missing package", printing('import x from "absent";', "x"), /job\.ts:2 imports "absent".*package\.json/],
  ["a name that the SDK lacks", printing('import { Tumble } from "tidemill";', "Tumble"), /Tumble.*job\.ts:2/s],
  ["no job", "export const main = 1;", /export default job/],
  ["an error as it loads", printing('JSON.parse("{");', "1"), /SyntaxError.*job\.ts:2/s],
]) {
  test(`a clear error: ${name}`, () => assert.match(fails(["run", folderOf({ "job.ts": source })]), expected));
}

test("arguments are typed, checked and listed", () => {
  const folder = folderOf({
    "job.js": `import { job, t } from "tidemill";
      const args = {
        maxCount: t.int().refine((n) => n < 10, "it must be below 10").help("How many"),
        id: t.bigint().default(5n), dry: t.bool(), since: t.timestamp().optional(), tag: t.list(t.enum("a", "b")),
      };
      export default job({ description: "Echoes", args }, (env, given) => { env.fromIter([given]).print(); });`,
  });
  const run = (...args) => succeeds(["run", folder, ...args]).stdout;
  assert.equal(run("--max-count", "-3"), '{"maxCount":-3,"id":5,"dry":false,"since":null,"tag":[]}\n');
  assert.equal(
    run("--max-count=1", "--id", "9007199254740993", "--dry", "--since", "2013-01-31", "--tag", "b", "--tag", "a"),
    '{"maxCount":1,"id":9007199254740993,"dry":true,"since":"2013-01-31T00:00:00Z","tag":["b","a"]}\n',
  );
  assert.match(run("--help"), /^Echoes\n.*--max-count N +How many \(required\)\n.*--id N +\(default: 5\)/s);
  assert.match(fails(["run", folder]), /--max-count is required/);
  assert.match(fails(["run", folder, "--max-count", "1.5"]), /--max-count must be a whole number.*"1\.5"/);
  assert.match(fails(["run", folder, "--max-count", "10"]), /--max-count: it must be below 10/);
  assert.match(fails(["run", folder, "--nope"]), /unexpected argument --nope/);
});

test("standard input is read, and CSV is written", () => {
  const folder = folderOf({
    "job.js": `import { job, Print, Stdin, t } from "tidemill";
      const source = Stdin.csv(t.record({ n: t.int(), s: t.string() }), { header: false, delimiter: ";", skipBadRecords: true });
      export default job((env) => { env.read(source).write(Print.csv({ header: true })).parallelism(1); });`,
  });
  assert.deepEqual(succeeds(["run", folder], { input: "1;a,b\nx;y\n2;c\n" }).lines, ["n,s", '1,"a,b"', "2,c"]);
});
