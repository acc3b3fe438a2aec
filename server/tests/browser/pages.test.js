// The main journeys through the pages.
import assert from "node:assert/strict";
import { test } from "node:test";
import { everyPage, faults, follow, signedIn, visit } from "./support.js";

const [demo, hostile] = [await signedIn(process.env.DEMO_LINK ?? ""), await signedIn(process.env.HOSTILE_LINK ?? "")];
const [DEMO_URL, HOSTILE_URL] = [demo.url, hostile.url];

test("from the inbox to a patch and a bug report", () =>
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
    visit(DEMO_URL, { colorScheme, storageState: demo.storageState, viewport: { width, height: 800 } }, async (page) => {
      const findings = [];
      for (const path of [...(await everyPage(DEMO_URL)), "/tests?since=2020-02-01&until=2020-01-01"]) {
        await page.goto(path);
        findings.push(...(await faults(page)));
      }
      assert.deepEqual(findings, []);
    }));
}

// With the policy off, so that it is the escaping which is tested.
test("hostile names and messages stay text on every page", () =>
  visit(HOSTILE_URL, { bypassCSP: true, storageState: hostile.storageState, viewport: { width: 375, height: 800 } }, async (page) => {
    const search = `/failures?q=${encodeURIComponent("\"><img src=x class=planted>")}&job=${encodeURIComponent("</script><b class=planted>")}`;
    for (const path of [...(await everyPage(HOSTILE_URL)), search]) {
      await page.goto(path);
      assert.equal(await page.locator(".planted, body script, [onerror]").count(), 0, path);
      assert.equal(await page.evaluate("window.broken"), undefined, path);
      assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= 375, `${path} is too wide`);
      if (!/sign-in|tokens/.test(path)) assert.match((await page.locator("main").textContent()) ?? "", /<\/script>/, path);
    }
  }));

test("the verifications go on updating after a click, and say when they cannot", () =>
  visit(DEMO_URL, {}, async (page) => {
    await page.clock.install();
    await page.goto("/verifications");
    await page.getByText("Nothing has been verified yet.").click();
    await page.route("**/verifications", (route) => route.fulfill({ body: "the proxy has no server" }), { times: 1 });
    const notice = page.getByText("This page has stopped updating.");
    await page.clock.runFor(10_000);
    await notice.waitFor();
    await page.clock.runFor(10_000);
    await notice.waitFor({ state: "hidden" });
  }));
