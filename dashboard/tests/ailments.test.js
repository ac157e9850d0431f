// What the pages say about jobs that are unwell, and that users' text stays text.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { diagnosis, follow, launch, press, region, Server, shows, skip, visit } from "./harness.js";

const MARKUP = "<img src=x onerror=alert(1)><u>&amp;";

describe("a job's page", { skip }, () => {
  const cluster = new Server();
  let browser, silent;
  const at = (job, use) => visit(browser, `${cluster.url}#/jobs/${job}`, use);

  before(async () => {
    [browser] = await Promise.all([launch(), cluster.startCluster(4)]);
    // A watermark is blamed only after it has stood still for a while, so this job starts first.
    silent = await cluster.run("silent", ["--silent", "--rate", "20"]);
  });
  after(() => Promise.all([browser?.close(), cluster.stop()]));

  test("says why a job waits", async () => {
    const job = await cluster.run("wide", [], { parallelism: 9 });
    await at(job, (page) => shows(diagnosis(page), /waiting for slots: it needs 9 slots, and \d are free/));
    await cluster.ask("PATCH", `jobs/${job}`);
  });

  test("points to the subtask that a hot key overloads", async () => {
    const job = await cluster.run("hot", ["--hot", "--sleep-millis", "20"], { parallelism: 2 });
    await at(job, async (page) => {
      await shows(diagnosis(page), /Subtask [12] of “by customer > score risk” is the bottleneck.*100% of the records/);
      await shows(region(page, "Subtasks of by customer"), /Subtask [12] takes 100% of the records/);
    });
    await cluster.ask("PATCH", `jobs/${job}`);
  });

  test("gives a failure's root cause, and the stack of the job's own code", async () => {
    const job = await cluster.run("doomed", ["--fail", "no such order"], {
      settings: { "restart-strategy.type": "none" },
    });
    await at(job, async (page) => {
      await shows(diagnosis(page), /has failed: operator 'score risk'.*no such order/);
      await shows(region(page, "Chains").getByRole("link", { name: "score risk" }), "Failed here");
      await follow(page, "See the cause");
      await shows(region(page, "Root cause"), /no such order.*on worker-1/s);
      await shows(page.getByRole("group", { name: "Stack trace" }), /in watched::validate\s+in watched::score/);
    });
  });

  test("shows names, logs and errors as text", async () => {
    const options = { file: `${MARKUP}.wasm`, settings: { "restart-strategy.type": "none" } };
    const printing = await cluster.run(MARKUP, ["--label", MARKUP], options);
    const failing = await cluster.run("failing", ["--fail", `${MARKUP}\n${MARKUP}`], options);
    await at(printing, async (page) => {
      const places = [
        [`jobs/${printing}`, page.getByRole("heading", { level: 1 })],
        [`jobs/${printing}`, region(page, "Chains").getByRole("link")],
        [`jobs/${printing}`, region(page, "Over time")],
        [`jobs/${printing}/log`, page.getByRole("log")],
        [`jobs/${printing}/checkpoints`, page.getByRole("row")],
        [`jobs/${printing}/configuration`, region(page, "Keys that were set")],
        [`jobs/${failing}/failures`, diagnosis(page)],
        [`jobs/${failing}/failures`, page.getByRole("group", { name: "Stack trace" })],
        ["jobs", page.getByRole("article")],
        ["cluster", page.getByRole("listitem")],
        ["submit", page.getByRole("radiogroup")],
      ];
      for (const [path, part] of places) {
        await page.goto(`${cluster.url}#/${path}`);
        await shows(part, MARKUP);
        assert.equal(await page.locator("main img, main u").count(), 0, path);
      }
      await page.getByLabel("Arguments").fill(`'${MARKUP}'`);
      await press(page, "Run");
      await shows(page.getByRole("alert"), MARKUP);
    });
    await cluster.ask("PATCH", `jobs/${printing}`);
  });

  test("names the split that holds the watermark back", () =>
    at(silent, async (page) => {
      await shows(diagnosis(page), /watermark is held back by split .*kiosk.* of “shop orders/);
      await shows(region(page, "Chains").getByRole("link", { name: "shop orders" }), "Holds the watermark");
      await shows(page.getByRole("definition"), "None yet");
    }));

  test("has the past for its charts when it is opened", async () => {
    const [{ points }] = (await cluster.ask("GET", `jobs/${silent}/history`)).vertices;
    assert(points.length > 2 && points.some((point) => point["records-read-per-second"] > 0), JSON.stringify(points));
    const [later] = (await cluster.ask("GET", `jobs/${silent}/history?since=${points[0].time}`)).vertices;
    assert.deepEqual(later.points[0], points[1]);
    assert.equal((await cluster.ask("GET", `jobs/${silent}/history?last=2`)).vertices[0].points.length, 2);
  });

  test("says so of a job or a page that does not exist", () =>
    at("0".repeat(32), async (page) => {
      await shows(page.getByRole("heading"), "There is no such job");
      await page.goto(`${cluster.url}#/jobs/..%2Fconfig`);
      await shows(page.getByRole("heading"), "There is no such page");
    }));
});
