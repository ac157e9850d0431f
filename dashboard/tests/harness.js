// Starts real clusters, and a browser to look at them.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { env } from "node:process";
import { chromium } from "playwright-core";

const ROOT = resolve(import.meta.dirname, "../..");
/** For a loaded machine. */
export const PATIENCE = 120_000;
const OFFLINE = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

const executablePath =
  env.TIDEMILL_CHROMIUM ||
  env.PATH.split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find(existsSync);

/** Why the tests cannot run, or false. */
export const skip = !executablePath && "there is no chromium on PATH, and TIDEMILL_CHROMIUM names none";
assert(!(skip && env.CI === "true"), skip || undefined);

export const tidemill = (...args) =>
  execFileSync(env.TIDEMILL, args, { cwd: ROOT, encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] }).trim();

let built;
/** The component of tests/jobs/watched. */
export const job = () => (built ??= resolve(ROOT, tidemill("build", "tests/jobs/watched")));

/** A `tidemill` process that serves the dashboard. */
export class Server {
  folder = mkdtempSync(join(realpathSync(tmpdir()), "tidemill-dashboard-"));

  /** Returns once it has printed the dashboard's address. */
  async start(verb, settings, ...rest) {
    const definitions = Object.entries({ "rest.port": 0, ...settings }).map(([key, value]) => `-D${key}=${value}`);
    this.process = spawn(env.TIDEMILL, [verb, ...definitions, ...rest], {
      cwd: this.folder,
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.ended = once(this.process, "exit");
    let said = "";
    this.url = await new Promise((found, failed) => {
      this.process.stderr.on("data", (chunk) => {
        const [, url] = /^Dashboard: (\S+)\n/m.exec((said += chunk)) ?? [];
        if (url) found(url);
      });
      this.ended.then(() => failed(new Error(`tidemill ${verb} has ended:\n${said}`)));
    });
    return this;
  }

  startCluster(slots, settings = {}) {
    return this.start("cluster", {
      "jobmanager.rpc.port": 0,
      "taskmanager.numberOfTaskSlots": slots,
      "taskmanager.resource-id": "worker-1",
      "parallelism.default": 1,
      "execution.checkpointing.dir": join(this.folder, "checkpoints"),
      "execution.checkpointing.savepoint-dir": join(this.folder, "savepoints"),
      "execution.checkpointing.interval": "2s",
      ...settings,
    });
  }

  async ask(method, path, { body, token } = {}) {
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(this.url + path, {
      method,
      headers,
      body: body instanceof FormData ? body : JSON.stringify(body),
    });
    const answer = await response.json();
    assert(response.ok, `${method} ${path}: ${JSON.stringify(answer)}`);
    return answer;
  }

  /** Runs the job through the REST API, and gives its id. */
  async run(name, args, { token, parallelism, settings, file = "watched.wasm" } = {}) {
    const form = new FormData();
    form.set("jarfile", new Blob([readFileSync(job())]), file);
    const { filename } = await this.ask("POST", "jars/upload", { body: form, token });
    const body = { programArgsList: args, parallelism, flinkConfiguration: { "pipeline.name": name, ...settings } };
    return (await this.ask("POST", `${filename.slice(1)}/run`, { body, token })).jobid;
  }

  async stop() {
    this.process?.kill("SIGKILL");
    await this.ended;
    rmSync(this.folder, { recursive: true, force: true });
  }
}

export const launch = () => chromium.launch({ executablePath, args: OFFLINE });

/** A tab in a fresh profile. Its `faults` are its uncaught errors, breaches of its policy, and requests to other sites. */
export async function open(browser, url, options = {}) {
  const context = await browser.newContext({
    viewport: { width: 1360, height: 900 },
    reducedMotion: "reduce",
    ...options,
  });
  const [page, faults] = [await context.newPage(), []];
  page.setDefaultTimeout(PATIENCE);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && faults.push(message.text()),
  );
  page.on("request", (request) => request.url().startsWith(url.split("#")[0]) || faults.push(request.url()));
  await page.goto(url);
  return Object.assign(page, { faults });
}

/** Runs `use` on a tab, which must then have had no fault. */
export async function visit(browser, url, use, options) {
  const page = await open(browser, url, options);
  try {
    await use(page);
    assert.deepEqual(page.faults, []);
  } catch (error) {
    const shown = await page.locator("body").innerText();
    throw new Error(`${error.message}\nFaults: ${page.faults}\nThe page shows:\n${shown}`, { cause: error });
  } finally {
    await page.context().close();
  }
}

/** Waits until the part shows the text. */
export const shows = (part, text) => part.filter({ hasText: text }).first().waitFor();

export const region = (page, name) => page.getByRole("region", { name });
export const diagnosis = (part) => part.getByRole("group", { name: "Diagnosis" });
export const press = (part, name) => part.getByRole("button", { name, exact: true }).click();
export const follow = (part, name) => part.getByRole("link", { name }).first().click();
