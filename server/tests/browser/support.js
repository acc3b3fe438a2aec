// What the browser tests share. `cargo test` starts their servers and runs them.
import assert from "node:assert/strict";
import { after } from "node:test";
import axe from "axe-core";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
after(() => browser.close());

/**
 * Takes a journey, which must leave nothing in the console.
 * @param {string} baseURL
 * @param {import("playwright-core").BrowserContextOptions} options
 * @param {(page: Page) => Promise<void>} journey
 */
export async function visit(baseURL, options, journey) {
  const context = await browser.newContext({ baseURL, viewport: { width: 1400, height: 900 }, ...options });
  // The provider's own page asks for a stylesheet on the internet.
  await context.route((url) => url.hostname !== "127.0.0.1", (route) => route.fulfill({ body: "" }));
  const page = await context.newPage();
  /** @type {string[]} */
  const errors = [];
  page.on("console", (message) => message.type() === "error" && !/status of 4|integrity/.test(message.text()) && errors.push(`${page.url()}: ${message.text()}`));
  page.on("pageerror", (error) => errors.push(`${page.url()}: ${error}`));
  await journey(page);
  await context.close();
  assert.deepEqual(errors, []);
}

/**
 * One URL of every kind of page.
 * @param {string} server
 */
export async function everyPage(server) {
  const get = async (/** @type {string} */ path) => (await fetch(`${server}/api/v1/${path}`)).json();
  const [[branch, against], advice] = [(await get("filters")).branches.map(encodeURIComponent), await get("recommendations")];
  const patched = advice.find((/** @type {{proposed_s: number | null}} */ each) => each.proposed_s) ?? advice[0];
  return [
    ..."/ /advice /branches /tests /changes /quarantine /suites /suites?by=suite /grid /regions".split(" "),
    ..."/failures /runs /verifications /sources /summary /decisions /known-issues /sign-in /tokens".split(" "),
    `/known-issues?cluster=${(await get("clusters"))[0].cluster}`,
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
export async function follow(page, name) {
  await page.getByRole("link", { name }).first().click();
  await page.waitForLoadState();
}

/**
 * All that axe has against the page, with every form unfolded, and whether it is wider than the window.
 * @param {Page} page
 */
export async function faults(page) {
  await page.evaluate(`${axe.source}; for (const fold of document.querySelectorAll("details.folded")) fold.open = true;`);
  /** @type {axe.AxeResults} */
  const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })");
  const isWide = await page.evaluate(() => document.documentElement.scrollWidth > innerWidth);
  const found = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
  return [...found, ...(isWide ? ["it is too wide"] : [])].map((fault) => `${page.url()}: ${fault}`);
}

/**
 * Opens the link that a server printed, and gives what keeps a browser signed in.
 * @param {string} link
 */
export async function signedIn(link) {
  const context = await browser.newContext();
  await (await context.newPage()).goto(link);
  const storageState = await context.storageState();
  await context.close();
  return { url: new URL(link).origin, storageState };
}
