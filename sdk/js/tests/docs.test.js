// Each block of the docs that is marked with a file's name is that file, and each `console` block is a session to replay.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { folderOf, root, succeeds, write } from "./support.js";

const node = (folder, ...args) => {
  const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd: folder, env, encoding: "utf8" });
  assert.equal(status, 0, stdout + stderr);
  return stdout;
};

for (const page of ["tutorial.md", "api.md"]) {
  test(`the examples of ${page} compile and print what it says`, () => {
    const folder = folderOf({
      "package.json": { type: "module" },
      "tsconfig.json": readFileSync(join(root, "sdk/js/template/tsconfig.json.in"), "utf8"),
    });
    mkdirSync(join(folder, "node_modules"));
    symlinkSync(join(root, "sdk/js"), join(folder, "node_modules/tidemill"));
    let replayed = 0;
    const text = readFileSync(join(root, "docs/typescript", page), "utf8");
    for (const [, language, file, body] of text.matchAll(/^```(\w+)(?: title="(.+)")?\n([^]*?)^```$/gm)) {
      if (file !== undefined) write(folder, { [file]: body });
      else assert.ok(["console", "sh"].includes(language), `this block is never run:\n${body}`);
      if (file?.endsWith(".test.js"))
        assert.match(node(folder, "--test", "--test-reporter=tap", file), /^# pass [1-9]/m);
      if (language !== "console") continue;
      const [command, ...expected] = body.trimEnd().split("\n");
      const { lines } = succeeds(command.replace("$ tidemill ", "").split(" "), { cwd: folder });
      assert.deepEqual(lines.toSorted(), expected.toSorted(), command);
      replayed++;
    }
    assert.ok(replayed > 0);
    node(folder, join(root, "sdk/js/tests/node_modules/typescript/bin/tsc"));
  });
}
