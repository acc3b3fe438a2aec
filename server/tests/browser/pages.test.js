// The main journeys in a real browser. `cargo test --test web browser` starts the two servers and runs this.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import axe from "axe-core";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

const { CHROMIUM, DEMO_URL = "", HOSTILE_URL = "" } = process.env;
const browser = await chromium.launch({ executablePath: CHROMIUM });
after(() => browser.close());

/**
 * Takes a journey, which must leave nothing in the console.
 * @param {string} baseURL
 * @param {import("playwright-core").BrowserContextOptions} options
 * @param {(page: Page) => Promise<void>} journey
 */
async function visit(baseURL, options, journey) {
  const context = await browser.newContext({ baseURL, viewport: { width: 1400, height: 900 }, ...options });
  const page = await context.newPage();
  /** @type {string[]} */
  const errors = [];
  page.on("console", (message) => message.type() === "error" && errors.push(`${page.url()}: ${message.text()}`));
  page.on("pageerror", (error) => errors.push(`${page.url()}: ${error}`));
  await journey(page);
  await context.close();
  assert.deepEqual(errors, []);
}

/**
 * One URL of every kind of page.
 * @param {string} server
 */
async function everyPage(server) {
  const get = async (/** @type {string} */ path) => (await fetch(`${server}/api/v1/${path}`)).json();
  const [[branch, against], advice] = [(await get("filters")).branches.map(encodeURIComponent), await get("recommendations")];
  const patched = advice.find((/** @type {{proposed_s: number | null}} */ each) => each.proposed_s) ?? advice[0];
  return [
    ..."/ /advice /branches /tests /changes /quarantine /suites /suites?by=suite /grid /regions".split(" "),
    ..."/failures /runs /verifications /sources".split(" "),
    `/advice/${patched.id}`,
    `/health?branch=${branch}`,
    `/compare?branch=${branch}&against=${against}`,
    `/tests/${(await get("tests?q=gpu"))[0].id}`,
    `/failures/${(await get("clusters"))[0].cluster}`,
    `/runs/${(await get("clusters?category=sku_unavailable"))[0].example_run.id}`,
  ];
}

/**
 * @param {Page} page
 * @param {string | RegExp} name
 */
async function follow(page, name) {
  await page.getByRole("link", { name }).first().click();
  await page.waitForLoadState();
}

test("from the overview to a patch and a bug report", () =>
  visit(DEMO_URL, { permissions: ["clipboard-read", "clipboard-write"] }, async (page) => {
    await page.goto("/");
    assert.match(await page.locator(".verdict").first().innerText(), /main\s+broken/);
    await follow(page, "All advice");
    await follow(page, /^Raise the timeout/);
    assert.match((await page.locator(".bars").textContent()) ?? "", /limit 20m.*proposed \d+m/s);
    const copied = async (/** @type {string} */ name) => {
      await page.getByRole("button", { name }).click();
      await page.getByRole("button", { name: "Copied" }).waitFor();
      const text = await page.evaluate(() => navigator.clipboard.readText());
      await page.reload();
      return text;
    };
    const patch = await (await fetch(`${page.url().replace("/advice/", "/api/v1/recommendations/")}/patch`)).json();
    assert.equal(await copied("Copy the patch"), patch.diff);
    assert.ok((await copied("Copy as Markdown")).includes(`[flakescope](${page.url()})`));
  }));

test("by keyboard from a search to a test, with a filter that follows", () =>
  visit(DEMO_URL, {}, async (page) => {
    await page.goto("/tests");
    await page.getByLabel("Region").selectOption("centralus");
    await page.waitForURL(/region=centralus/);
    await page.keyboard.press("/");
    await page.keyboard.type("cuda");
    await page.waitForURL(/q=cuda/);
    await page.keyboard.type(" gpu");
    await page.waitForURL(/q=cuda\+gpu/);
    assert.equal(await page.locator("tbody tr").count(), 1);
    await page.locator("tbody a").first().press("Enter");
    await page.waitForURL(/tests\/\w+\?region=centralus$/);
    assert.match(await page.locator(".cause").first().innerText(), /SKU unavailable/);
  }));

test("without script, from the grid to a failure's root cause", () =>
  visit(DEMO_URL, { javaScriptEnabled: false }, async (page) => {
    await page.goto("/grid?q=gpu");
    await page.getByLabel("Region").selectOption("canadacentral");
    await page.getByRole("button", { name: "Apply" }).click();
    await page.waitForURL(/q=gpu.*region=canadacentral/);
    await page.locator("tbody a.mark:not(.outage)").first().click();
    assert.match(await page.locator(".failure:target").innerText(), /Root cause.*canadacentral.*Symptom.*Steps/s);
  }));

for (const [colorScheme, width] of /** @type {const} */ ([["light", 1400], ["dark", 375]])) {
  test(`every page is accessible and fits, ${colorScheme} and ${width} pixels wide`, () =>
    visit(DEMO_URL, { colorScheme, viewport: { width, height: 800 } }, async (page) => {
      await page.addInitScript(axe.source);
      const findings = [];
      for (const path of await everyPage(DEMO_URL)) {
        await page.goto(path);
        /** @type {axe.AxeResults} */
        const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })");
        const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
        findings.push(...serious.map(({ id, nodes }) => `${path}: ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`));
        if ((await page.evaluate(() => document.documentElement.scrollWidth)) > width) findings.push(`${path} is too wide`);
      }
      assert.deepEqual(findings, []);
    }));
}

// With the policy off, so that it is the escaping which is tested.
test("hostile names and messages stay text on every page", () =>
  visit(HOSTILE_URL, { bypassCSP: true, viewport: { width: 375, height: 800 } }, async (page) => {
    const search = `/failures?q=${encodeURIComponent("\"><img src=x class=planted>")}&job=${encodeURIComponent("</script><b class=planted>")}`;
    for (const path of [...(await everyPage(HOSTILE_URL)), search]) {
      await page.goto(path);
      assert.equal(await page.locator(".planted, body script, [onerror]").count(), 0, path);
      assert.equal(await page.evaluate("window.broken"), undefined, path);
      assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= 375, `${path} is too wide`);
      assert.match((await page.locator("main").textContent()) ?? "", /<\/script>/, path);
    }
  }));
