// Who can use the dashboard, and how: with a token, by keyboard, on a phone, and on an embedded run.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { diagnosis, follow, job, launch, press, region, Server, shows, skip, tidemill, visit } from "./harness.js";

async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

/** Presses Tab until the control has the focus. */
async function tabTo(page, control) {
  await control.waitFor();
  for (let presses = 0; !(await control.evaluate((it) => it === document.activeElement)); presses++) {
    assert(presses < 60, `Tab does not reach ${control}`);
    await page.keyboard.press("Tab");
  }
}

describe("the dashboard", { skip }, () => {
  const cluster = new Server();
  const file = join(cluster.folder, "tenants.yaml");
  const tenant = (...args) => tidemill("tenant", ...args, "--file", file);
  let browser, ops, ann, annsJob;

  before(async () => {
    [ops, ann] = [tenant("add", "ops", "--role", "admin"), tenant("add", "ann", "--slots", "2", "--jobs", "1")];
    [browser] = await Promise.all([launch(), cluster.startCluster(3, { "security.tenants-file": file })]);
    annsJob = await cluster.run("ann's orders", ["--rate", "20"], { token: ann });
    await cluster.run("ops's orders", ["--rate", "20"], { token: ops });
  });
  after(() => Promise.all([browser?.close(), cluster.stop()]));

  test("is served without a token, under a strict policy, and with its libraries' licences", async () => {
    const page = await fetch(cluster.url);
    assert.match(
      page.headers.get("Content-Security-Policy"),
      /^default-src 'none'; script-src 'self'; style-src 'self';/,
    );
    const headers = { "If-None-Match": page.headers.get("ETag") };
    assert.equal((await fetch(cluster.url, { headers })).status, 304);
    assert.equal((await fetch(`${cluster.url}assets/dashboard.js`, { headers })).status, 200);
    assert.equal((await fetch(`${cluster.url}assets/other.js`)).status, 401);
    assert.match(await (await fetch(`${cluster.url}assets/licenses.txt`)).text(), /dagre.*preact.*uplot.*Permission/s);
  });

  test("shows a tenant its own jobs and quotas, until its token is revoked", () =>
    visit(browser, `${cluster.url}#/tenants`, async (page) => {
      await signIn(page, "tidemill_wrong");
      await shows(page.getByRole("alert"), "The token is not known");
      const token = tenant("token", "ann");
      await signIn(page, token);
      await shows(region(page, "ann"), /Slots1 of 2Jobs1 of 1Packages.*no limit/);
      assert.equal(await page.getByRole("region").count(), 1);

      await page.reload();
      await follow(page, "Cluster");
      await shows(page.getByRole("listitem"), /^ann's ordersannMemory/);
      await shows(page.getByRole("listitem"), /^In use/);
      assert.doesNotMatch(await page.locator("body").innerText(), /ops|configuration/);

      tenant("revoke", "ann", token.split("_")[1]);
      await shows(page.getByRole("alert"), "no longer accepted");
    }));

  test("shows an admin everybody's, and forgets the token at sign-out", () =>
    visit(browser, cluster.url, async (page) => {
      await page.getByLabel("Stay signed in").check();
      await signIn(page, ops);
      await shows(page.getByRole("article"), /^ops's ordersops/);
      await page.getByLabel("Filter jobs").fill("ann");
      await page.getByRole("article", { name: "ops's orders" }).waitFor({ state: "detached" });
      await shows(page.getByRole("article"), /^ann's ordersann/);

      const other = await page.context().newPage();
      await other.goto(cluster.url);
      await press(other, "Sign out");
      await other.reload();
      await shows(other.getByRole("heading"), "Sign in");
      assert.doesNotMatch(JSON.stringify(await page.context().storageState()), /tidemill_/);
    }));

  test("fits a narrow screen, and is dark if the system or the user says so", () => {
    const use = async (page) => {
      await signIn(page, ops);
      const pages = [
        ["jobs", "keeps up"],
        ["cluster", "ann's orders"],
        ["tenants", "CPU time"],
        ["submit", "Run watched.wasm"],
        [`jobs/${annsJob}`, "Read from sources"],
        [`jobs/${annsJob}/checkpoints`, "The slowest task"],
        [`jobs/${annsJob}/log`, "region 1"],
        [`jobs/${annsJob}/flame-graph`, "Record"],
        [`jobs/${annsJob}/configuration`, "pipeline.name"],
      ];
      for (const [path, text] of pages) {
        await page.goto(`${cluster.url}#/${path}`);
        await shows(page.getByRole("main"), text);
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, path);
      }
      const red = () =>
        page.evaluate(() => parseInt(document.defaultView.getComputedStyle(document.body).backgroundColor.slice(4)));
      assert((await red()) < 50);
      await press(page, "Use the light theme");
      await page.reload();
      await page.getByRole("button", { name: "Use the dark theme" }).waitFor();
      assert((await red()) > 200);
    };
    return visit(browser, cluster.url, use, { viewport: { width: 360, height: 740 }, colorScheme: "dark" });
  });

  test("can be used by keyboard alone", () =>
    visit(browser, cluster.url, async (page) => {
      const activate = async (control) => {
        await tabTo(page, control);
        await page.keyboard.press("Enter");
      };
      await tabTo(page, page.getByLabel("Token"));
      await page.keyboard.type(`${ann}\n`);
      await activate(page.getByRole("link", { name: "ann's orders" }));
      await activate(region(page, "Chains").getByRole("link", { name: "risk by region" }));
      await region(page, "Subtasks of risk by region").waitFor();

      const cancel = page.getByRole("button", { name: "Cancel", exact: true });
      await activate(cancel);
      await page.getByRole("dialog").waitFor();
      await page.keyboard.press("Escape");
      await page.getByRole("dialog", { includeHidden: true }).waitFor({ state: "detached" });
      assert(await cancel.evaluate((it) => it === document.activeElement));
      assert.equal((await cluster.ask("GET", `jobs/${annsJob}/status`, { token: ann })).status, "RUNNING");

      await page.keyboard.press("Enter");
      await activate(page.getByRole("button", { name: "Cancel the job" }));
      await shows(diagnosis(page), "The job was cancelled.");
    }));

  test("is served by an embedded run, and says when that has gone", async (t) => {
    const run = new Server();
    t.after(() => run.stop());
    await run.start("run", { "parallelism.default": 1 }, job(), "--rate", "20");
    await visit(browser, run.url, async (page) => {
      await follow(page, "watched");
      await shows(region(page, "Chains"), "% busy");
      assert.equal(await page.getByRole("link", { name: "Submit" }).count(), 0);
      await run.stop();
      await shows(page.getByRole("alert"), "The JobManager does not answer");
      assert(await region(page, "Chains").isVisible());
    });
  });
});
