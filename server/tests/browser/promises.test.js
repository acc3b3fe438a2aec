// What a page promises: that a command works as it is copied, and that a count is the length of the list behind it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { everyPage, visit } from "./support.js";

/** @typedef {import("playwright-core").Page} Page */

const { BINARY = "", CHECKOUT = "", DEMO_URL = "", EMPTY_URL = "", TEAM_URL = "", PATH } = process.env;
const CLIPBOARD = { permissions: ["clipboard-read", "clipboard-write"] };
const DAYS = 12;

const elsewhere = mkdtempSync(join(tmpdir(), "flakescope-"));
after(() => rmSync(elsewhere, { recursive: true }));
for (const folder of [elsewhere, CHECKOUT]) {
  mkdirSync(join(folder, "reports"));
  for (let day = 1; day <= DAYS; day++) {
    const started = new Date(Date.now() - day * 86_400_000).toISOString();
    writeFileSync(join(folder, `reports/${day}.xml`), `<testsuite timestamp="${started}"><testcase name="adds"/></testsuite>`);
  }
}

/** @param {string} url */
const get = async (url) => (await fetch(url)).json();

/** @param {string} server */
async function withEachCause(server) {
  const causes = (await get(`${server}/api/v1/causes`)).map((/** @type {{id: string}} */ cause) => `/advice/${cause.id}`);
  return new Set([...causes, ...(await everyPage(server))]);
}

/**
 * @param {Page} page
 * @param {import("playwright-core").Locator} button
 */
async function copy(page, button) {
  await button.click();
  await button.getByText("Copied").waitFor();
  return page.evaluate(() => navigator.clipboard.readText());
}

/**
 * @param {Page} page
 * @param {Iterable<string>} paths
 */
async function commandsOn(page, paths) {
  const commands = new Set();
  for (const path of paths) {
    await page.goto(path);
    for (const button of await page.locator(".command", { hasText: "flakescope " }).locator("button").all()) {
      commands.add(await copy(page, button));
    }
  }
  return [...commands];
}

/**
 * One that serves has worked once it says so.
 * @param {string} command
 * @param {string} cwd
 * @param {Record<string, string>} more
 */
async function run(command, cwd, more = {}) {
  const shell = spawn("bash", ["-o", "pipefail", "-c", command], { cwd, env: { PATH: `${dirname(BINARY)}:${PATH}`, ...more } });
  let errors = "";
  shell.stdout.resume();
  shell.stderr.on("data", (text) => {
    errors += text;
    if (errors.includes("Serving on")) shell.kill();
  });
  const [status] = await once(shell, "close");
  assert.ok(status === 0 || errors.includes("Serving on"), `${command}\n${errors}`);
}

for (const server of [DEMO_URL, TEAM_URL]) {
  test(`every count is the length of its list, on ${server}`, () =>
    visit(server, {}, async (page) => {
      const claims = new Map();
      for (const path of await withEachCause(server)) {
        await page.goto(path);
        const links = await page.locator("main a[href]").evaluateAll((all) =>
          all.map((link) => ({
            url: link.getAttribute("href") ?? "",
            parts: [link.querySelector(":scope > b, :scope > small"), link.querySelector("small"), link].map((part) => part?.textContent ?? ""),
          })),
        );
        for (const { url, parts } of links.filter(({ url }) => /^\/(runs|tests)(\?|$)/.test(url))) {
          const counts = parts.map((text) => /^\s*(?:failed )?(0|[1-9][\d,]*)(?: of | runs?\b| times?\b|\s*$)/.exec(text)?.[1]);
          const count = counts.find(Boolean);
          if (count) claims.set(`${count.replaceAll(",", "")} ${url}`, path);
        }
      }
      const wrong = [];
      for (const [claim, path] of claims) {
        const [count, url] = claim.split(" ");
        const listed = /id="total">([\d,]+)/.exec(await (await page.request.get(url)).text())?.[1].replaceAll(",", "");
        if (listed !== count) wrong.push(`${path} says ${count}, and ${url} lists ${listed}`);
      }
      assert.deepEqual(wrong, []);
      assert.ok(claims.size > 30, `only ${claims.size} counts were found`);
    }));
}

test("the demo's commands work from another folder", () =>
  visit(DEMO_URL, CLIPBOARD, async (page) => {
    const commands = await commandsOn(page, await withEachCause(DEMO_URL));
    assert.ok(commands.some((command) => command.includes("git -C")) && commands.length > 8, commands.join("\n"));
    for (const command of commands) {
      // Two pieces of advice can change one line, so each patch is taken back.
      const checkout = /git -C (\S+)/.exec(command)?.[1];
      await run(checkout ? `cp ${checkout}/*.{sh,yaml} . && ${command} && cp *.{sh,yaml} ${checkout}` : command, elsewhere);
    }
  }));

test("the welcome page's command stores each day's report as a run", () =>
  visit(EMPTY_URL, CLIPBOARD, async (page) => {
    const [ingest] = await commandsOn(page, ["/"]);
    await run(`${ingest} && ${ingest}`, elsewhere);
    assert.equal((await get(`${EMPTY_URL}/api/v1/runs`)).length, DAYS);
  }));

test("a team's server offers commands that reach it, and a patch that keeps its line ends", () =>
  visit(TEAM_URL, CLIPBOARD, async (page) => {
    const [{ id }] = (await get(`${TEAM_URL}/api/v1/causes`)).filter((/** @type {{kind: string}} */ cause) => cause.kind === "avoid_region");
    await page.goto(`/advice/${id}`);
    writeFileSync(join(CHECKOUT, "copied.diff"), await copy(page, page.locator("[data-copy=patch]")));
    await run("git apply --check copied.diff", CHECKOUT);
    const commands = await commandsOn(page, await withEachCause(TEAM_URL));
    assert.ok(commands.some((command) => command.includes("cause verify")), commands.join("\n"));
    for (const command of commands) await run(command, CHECKOUT, { FLAKESCOPE_TOKEN: "write" });
    assert.match(readFileSync(join(CHECKOUT, "regions.sh"), "utf8"), /\("eastus"\)\r\n/);
  }));
