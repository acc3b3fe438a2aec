// Two people see a cause through, with no script and one of them by keyboard. The server restarts between the parts.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { faults, follow, visit } from "./support.js";

/** @typedef {import("playwright-core").Page} Page */

const { FIX = "", FOLDER = "", PART, SERVER_URL = "" } = process.env;
const kept = (/** @type {string} */ person) => join(FOLDER, `${person}.json`);
const text = (/** @type {Page} */ page, selector = "main") => page.locator(selector).innerText();

/**
 * @param {Page} page
 * @param {string} person
 */
async function signIn(page, person) {
  await page.goto("/?team=true");
  await follow(page, /^Sign in with/);
  await page.getByPlaceholder("sub").fill(person);
  await page.getByRole("button", { name: "Authorize" }).click();
  await page.waitForURL(`${SERVER_URL}/?team=true`);
  await page.context().storageState({ path: kept(person) });
}

/**
 * Presses Tab until it has the focus.
 * @param {Page} page
 * @param {import("playwright-core").Locator} wanted
 */
async function tabTo(page, wanted) {
  for (let presses = 0; (await wanted.and(page.locator(":focus")).count()) === 0; presses++) {
    assert.ok(presses < 200, `${wanted} cannot be reached`);
    await page.keyboard.press("Tab");
  }
}

/**
 * @param {Page} page
 * @param {() => Promise<void>} act
 */
const sent = (page, act) => Promise.all([page.waitForEvent("load"), act()]);

if (PART === "claim") {
  test("one takes it and names the fix, and the other's words are not lost", () =>
    visit(SERVER_URL, { javaScriptEnabled: false }, (taker) =>
      visit(SERVER_URL, { javaScriptEnabled: false }, async (helper) => {
        await signIn(taker, "taker");
        await signIn(helper, "helper");
        assert.match(await text(taker, ".cause-item"), /new.*pays with a card.*@acme\/payments/s);
        await helper.locator(".cause-item .title").click();
        await helper.getByText("Give it to another owner").click();
        await helper.getByLabel("A person or a team").fill("@acme/bank");
        await helper.getByRole("form", { name: "Give it" }).getByLabel("Why").fill("the lease is theirs");

        await tabTo(taker, taker.getByRole("button", { name: /^Take it/ }));
        await sent(taker, () => taker.keyboard.press("Enter"));
        await follow(taker, "Mine");
        assert.match(await text(taker, ".cause-item"), /taken.*Taken by taker@shop.test/s);

        await sent(helper, () => helper.getByRole("button", { name: "Reassign" }).click());
        assert.match(await helper.getByRole("alert").innerText(), /Meanwhile taker@shop.test took it.*the lease is theirs/s);
        assert.equal(await helper.getByLabel("A person or a team").inputValue(), "@acme/bank");
        await helper.getByLabel("Your comment").fill("It is the lease.\nIt never expires.");
        await sent(helper, () => helper.getByRole("button", { name: "Comment", exact: true }).click());

        await sent(taker, () => taker.locator(".cause-item .title").press("Enter"));
        await tabTo(taker, taker.getByText("Say that it is fixed"));
        await taker.keyboard.press("Enter");
        await taker.keyboard.press("Tab");
        await taker.keyboard.type("main");
        await sent(taker, () => taker.keyboard.press("Enter"));
        assert.match(await text(taker, ".error"), /hexadecimal/);
        await taker.getByLabel("The commit on the branch").fill(FIX);
        await sent(taker, () => taker.keyboard.press("Enter"));
        assert.match(await text(taker), /said to be fixed.*It never expires.*8 more passes will confirm/s);
      }),
    ));
} else {
  test("after a restart both are signed in, and it is confirmed", async () => {
    for (const [person, colorScheme, width] of /** @type {const} */ ([["taker", "light", 1400], ["helper", "dark", 375]])) {
      await visit(SERVER_URL, { storageState: kept(person), colorScheme, viewport: { width, height: 800 } }, async (page) => {
        await page.goto("/");
        await follow(page, /^Confirmed/);
        const found = await faults(page);
        await sent(page, () => page.locator(".cause-item .title").click());
        assert.match(await text(page, "h1"), /confirmed/);
        const entries = await page.locator(".entry .what").allInnerTexts();
        const done = ["taker@shop.test took it", "helper@shop.test commented", `taker@shop.test said that it is fixed in ${FIX.slice(0, 8)}`];
        assert.deepEqual(entries, [...done, "flakescope confirmed the fix after 8 clean runs"]);
        found.push(...(await faults(page)));
        await page.goto("/summary");
        assert.match(await text(page), /@acme\/payments.*by taker@shop.test.*2\.8 red runs/s);
        assert.deepEqual([...found, ...(await faults(page))], []);
        await sent(page, () => page.getByRole("button", { name: "Sign out" }).click());
        assert.match(await text(page), /not public/);
      });
    }
  });
}
