// A job's whole life, as a user leads it through the pages.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { diagnosis, follow, job, launch, press, region, Server, shows, skip, visit } from "./harness.js";

const cluster = new Server();
let browser;

before(async () => {
  if (!skip) [browser] = await Promise.all([launch(), cluster.startCluster(3)]);
});
after(() => Promise.all([browser?.close(), cluster.stop()]));

const SLOW = "by customer > slow step";
const node = (page, name) => region(page, "Chains").getByRole("link", { name });
const jobId = (page) => /jobs\/([0-9a-f]{32})/.exec(page.url())[1];

async function uploadAndPreview(page) {
  await shows(page.getByRole("heading"), "No jobs yet");
  await follow(page, "Submit a job");
  const upload = page.getByLabel("Upload a .wasm file");
  await upload.setInputFiles({ name: "junk.wasm", mimeType: "application/wasm", buffer: Buffer.from("junk") });
  await shows(page.getByRole("alert"), /WebAssembly/);
  await upload.setInputFiles(job());
  await shows(page.getByRole("heading"), "Run watched.wasm");

  await press(page, "Show its --help");
  await shows(region(page, "The package's help"), "--sleep-millis");
  for (const [typed, refusal] of [
    ["--label 'open", /do not close it/],
    ["--nonsense", /--nonsense/],
  ]) {
    await page.getByLabel("Arguments").fill(typed);
    await press(page, "Preview the plan");
    await shows(page.getByRole("alert"), refusal);
  }
  await page.getByLabel("Arguments").fill(`--rate 2000 --rounds 600000 --sleep-millis 3 --label "slow step"`);
  await page.getByLabel("Job name").fill("orders");
  await page.getByLabel("Parallelism").fill("2");
  await press(page, "Preview the plan");
  await shows(region(page, "Plan of orders"), "4 chains · 8 tasks · 2 slots");
  await shows(region(page, "Plan of orders"), SLOW);
  assert.deepEqual((await cluster.ask("GET", "jobs")).jobs, []);
}

async function findTheBottleneck(page) {
  await press(page, "Run");
  await shows(diagnosis(page), `“${SLOW}” is the bottleneck`);
  await shows(node(page, SLOW), /Bottleneck.*×2.*[1-9][\d,.]*\/s in.*(9\d|100)% busy/);
  await shows(node(page, "online orders"), /([5-9]\d|100)% backpressured/);
  const left = async (name) => (await node(page, name).boundingBox()).x;
  assert((await left("online orders")) < (await left(SLOW)) && (await left(SLOW)) < (await left("risk by region")));

  await shows(region(page, `Subtasks of ${SLOW}`), /scored[1-9]/);
  await node(page, "shop orders").click();
  await shows(region(page, "Subtasks of shop orders").getByRole("row"), /\d{4}-\d\d-\d\d .*set by .*till/);
  await shows(region(page, "Over time").getByRole("figure"), new RegExp(`^Busy.*${SLOW}(9\\d|100)%`));

  await follow(page, "Profile it");
  await press(page, "Record");
  await region(page, `Flame graph of ${SLOW}`).getByRole("button", { name: "watched::score" }).first().click();
  await region(page, "Flame graph").getByRole("button", { name: "watched::compare_with_history" }).first().waitFor();
  await page.keyboard.press("ArrowDown");
  await page.locator("button:focus").filter({ hasNotText: "watched::score" }).waitFor();
  await page.keyboard.press("ArrowUp");
  await shows(page.locator("button:focus"), "watched::score");
  await press(page, "Zoom out");
  await shows(region(page, "Hottest functions"), "watched::compare_with_history");
  await shows(region(page, "Hottest functions"), "sleep, from watched::score");
}

async function lookAround(page) {
  await follow(page, "Checkpoints");
  await shows(region(page, /^Checkpoint \d+/), /The slowest task was subtask [12] of .+, which added \d/);
  await follow(page, "Log");
  await page.getByLabel("Filter lines").fill("region 3");
  await shows(page.getByRole("log"), /slow step: region 3 has \d+/);
  assert.doesNotMatch(await page.getByRole("log").innerText(), /region 4/);
  await follow(page, "Configuration");
  await shows(region(page, "Keys that were set"), "pipeline.nameorders");

  await follow(page, "Cluster");
  const slots = region(page, "worker-1").getByRole("listitem");
  await shows(slots, /^ordersMemory[\d.]+ MiB of 512 MiBCores/);
  assert.deepEqual(
    [await slots.filter({ hasText: "orders" }).count(), await slots.filter({ hasText: "Free" }).count()],
    [2, 1],
  );
  await follow(page, "Jobs");
  await shows(diagnosis(page.getByRole("article", { name: "orders" })), "is the bottleneck");
  await follow(page, "orders");
}

async function saveAndRescale(page) {
  const dialog = page.getByRole("dialog");
  await press(page, "Savepoint");
  await dialog.getByLabel("Folder").fill("/not/granted");
  await press(dialog, "Take it");
  await shows(dialog.getByRole("alert"), "/not/granted");
  await dialog.getByLabel("Folder").fill("");
  await press(dialog, "Take it");
  assert(existsSync(join(await dialog.locator("code").innerText(), "_metadata")));
  await press(dialog, "Close");

  await press(page, "Add subtasks");
  await dialog.getByRole("spinbutton", { name: "Parallelism" }).fill("3");
  await press(dialog, "Rescale");
  await shows(dialog, "3 subtasks");
  await press(dialog, "Close");
  await shows(node(page, SLOW), /×3.*% busy/);
  await shows(node(page, "online orders"), "×2");

  await press(page, "Rescale");
  await dialog.getByRole("spinbutton", { name: "Parallelism" }).fill("1");
  await press(dialog, "Rescale");
  await shows(dialog, "goes on at parallelism 1");
  await press(dialog, "Close");
  await shows(node(page, "online orders"), /×1.*% busy/);
}

async function stopResumeAndCancel(page) {
  const [dialog, first] = [page.getByRole("dialog"), jobId(page)];
  await press(page, "Stop");
  await press(dialog, "Stop the job");
  const savepoint = await dialog.locator("code").innerText();
  await follow(dialog, "Run a job from it");
  assert.equal(await page.getByLabel("Start from").inputValue(), savepoint);
  await press(page, "Preview the plan");
  await shows(region(page, "It can take over the state"), savepoint);
  await press(page, "Run");
  await shows(diagnosis(page), /keeps up at \d+ records a second/);
  const second = jobId(page);
  await follow(page, "Checkpoints");
  await shows(page.getByText("Restored at"), savepoint);

  await press(page, "Cancel");
  await press(dialog, "Cancel the job");
  await shows(diagnosis(page), "The job was cancelled.");
  const states = Object.fromEntries((await cluster.ask("GET", "jobs")).jobs.map(({ id, status }) => [id, status]));
  assert.deepEqual(states, { [first]: "FINISHED", [second]: "CANCELED" });
  await follow(page, "Jobs");
  await shows(region(page, "Ended").getByRole("row"), /^ordersFinished/);

  await follow(page, "Submit");
  await press(page, "Delete watched.wasm");
  await press(dialog, "Delete");
  await shows(page.getByRole("heading"), "Upload a package to run it");
}

test("a job is uploaded, run, found to be slow, saved, rescaled, stopped, resumed and cancelled", { skip }, () =>
  visit(browser, cluster.url, async (page) => {
    for (const step of [uploadAndPreview, findTheBottleneck, lookAround, saveAndRescale, stopResumeAndCancel]) {
      await step(page);
    }
  }),
);
