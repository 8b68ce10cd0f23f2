// The main path in Firefox, served and exported. Playwright drives only a build of its own, and
// Puppeteer the system's.
import { pathToFileURL } from "node:url";
import { launch, type Page } from "puppeteer-core";
import { afterAll, expect, test } from "vitest";
import { calm, onPath, VIEWPORT } from "./browser";
import { dotnet, Sandbox } from "./programs";

const sandbox = new Sandbox();
afterAll(() => sandbox.dispose());

const text = (page: Page, selector: string) => page.$eval(selector, (it) => it.textContent);

async function click(page: Page, selector: string, offset?: { x: number; y: number }) {
  await page.click(selector, { offset });
  await page.evaluate(calm);
}

async function explore(page: Page, url: string): Promise<void> {
  await page.goto(url);
  await page.waitForSelector("main .card");
  for (const id of await page.$$eval("[role=tab]", (tabs) => tabs.map((tab) => tab.id))) {
    await click(page, `#${id}`);
    expect([await text(page, "main"), await page.$(".toast")], id).toEqual([
      expect.stringMatching(/\w/),
      null,
    ]);
  }

  await click(page, "#tab-methods");
  await page.type("main [type=search]", "EditDistance");
  await page.evaluate(calm);
  expect(await text(page, "main tbody tr")).toContain("Search.EditDistance");
  await click(page, "main tbody tr");
  await page.keyboard.press("s");
  await page.waitForSelector(".listing [aria-current=true]");
  expect(await text(page, ".listing")).toContain("EditDistance");

  await click(page, "#tab-flame");
  await click(page, ".flame-scroller canvas", { x: 30, y: 30 });
  expect(await page.evaluate(() => location.hash)).toContain("zoom=");
}

test("every tab opens, a method leads to its source, and a frame zooms", async () => {
  sandbox.run("record", "-o", "shop.flare", "--embed-source", "--", ...dotnet("Shop", "1"));
  sandbox.run("export", "shop.flare", "-o", "shop.html");
  const browser = await launch({
    browser: "firefox",
    executablePath: onPath("firefox-esr", "firefox"),
    defaultViewport: VIEWPORT,
    env: { ...process.env, HOME: sandbox.folder },
    extraPrefsFirefox: { "network.dns.disabled": true },
  });
  try {
    const [page, errors] = [await browser.newPage(), [] as unknown[]];
    page.on("pageerror", (error) => errors.push(error));
    await explore(page, await sandbox.view("shop.flare"));
    await explore(page, pathToFileURL(sandbox.path("shop.html")).href);
    expect(errors).toEqual([]);
  } finally {
    await browser.close();
  }
}, 120_000);
