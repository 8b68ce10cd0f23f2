// The time range, the choice of threads, the URL and the keyboard: served, and as an exported file.
import { pathToFileURL } from "node:url";
import type { Page } from "playwright-core";
import { beforeAll, describe, expect, test } from "vitest";
import { card, cells, drag, figure, openTab, params, press, settled } from "./browser";
import { dotnet } from "./programs";
import { suite } from "./suite";

const { sandbox, open } = suite();
const urls = { served: "", exported: pathToFileURL(sandbox.path("shop.html")).href };

beforeAll(async () => {
  sandbox.run("record", "-o", "shop.flare", "--", ...dotnet("Shop", "3"));
  sandbox.run("export", "shop.flare", "--format", "html", "-o", "shop.html");
  urls.served = await sandbox.view("shop.flare");
});

const TABS = [
  "Summary",
  "Flame graph",
  "Methods",
  "Timeline",
  "Allocations",
  "Exceptions",
  "GC",
  "JIT",
  "Locks",
];

async function everyTab(page: Page): Promise<string[]> {
  const texts = [];
  for (const tab of TABS) {
    await openTab(page, tab);
    // The findings are those of the whole recording, and say so.
    const [findings = ""] = await page.getByRole("region", { name: "Findings" }).allInnerTexts();
    texts.push((await page.locator("main").innerText()).replace(findings, ""));
  }
  return texts;
}

describe.each(["served", "exported"] as const)("%s", (how) => {
  test("a dragged range and a choice of threads each change every tab", async () => {
    const page = await open(urls[how]);
    const whole = await everyTab(page);
    await drag(page.locator(".strip .plot"), 0.4, 0.6);
    (await everyTab(page)).forEach((text, tab) => expect(text, TABS[tab]).not.toBe(whole[tab]));

    await page.getByTitle("Clear the time range").click();
    await page.getByRole("button", { name: "All threads" }).click();
    await page.getByRole("button", { name: "Only Search" }).click();
    await press(page, "Escape");
    const searching = await everyTab(page);
    searching.forEach((text, tab) => expect(text, TABS[tab]).not.toBe(whole[tab]));
    expect(searching[TABS.indexOf("Methods")]).toContain("EditDistance");
    expect(searching.join()).not.toMatch(/Checkout|Ledger/);
  });

  test("two ranges add up to the whole, and Back and a reload restore them", async () => {
    const page = await open(urls[how]);
    const thrown = async () => figure(await card(page, "Exceptions"));
    const all = await thrown();
    await drag(page.locator(".strip .plot"), 0.5, -0.005);
    const first = await thrown();
    const [from, middle] = params(page).get("range")?.split("-") ?? [];
    expect(from).toBe("0");
    await page.goto(`${urls[how]}#range=${middle}-999999999`);
    await settled(page);
    const second = await thrown();
    expect([first > 0, second > 0, first + second]).toEqual([true, true, all]);

    await page.reload();
    await settled(page);
    expect(await thrown()).toBe(second);
    for (const expected of [first, all]) {
      await page.goBack();
      await settled(page);
      expect(await thrown()).toBe(expected);
    }
  });
});

test("the keyboard alone picks a range, threads, tabs, frames and rows", async () => {
  const page = await open(urls.served);
  await press(page, "Tab", "Enter");
  await page.keyboard.type("Checkout");
  await press(page, "Tab", "Enter", "Escape");
  expect(await page.locator("header .chip").innerText()).toMatch(/^2 of \d+ threads$/);

  await press(page, "Tab", "Tab", "+", "ArrowLeft");
  const [from, to] = (params(page).get("range") ?? "").split("-").map(Number);
  expect(from / to).toBeCloseTo(0.2);
  await press(page, "Escape", "Tab", "ArrowRight");
  expect([params(page).has("range"), params(page).get("tab")]).toEqual([false, "flame"]);

  await press(page, "/", "Tab", "ArrowDown", "ArrowDown", "Enter");
  expect(params(page).get("zoom")).toMatch(/^\d+\.\d+$/);
  const frame = await page.locator("main footer strong").innerText();
  await press(page, "m");
  expect(await page.getByLabel("Selected method").locator("h2").textContent()).toBe(frame);

  await press(page, "6", "/", "Tab", "Tab", "Tab", "ArrowDown");
  expect(params(page).get("selected")).toBe((await cells(page, "Exception types"))[1][0]);
  await press(page, "4");
  await page.getByRole("listbox").focus();
  await press(page, "ArrowDown", "Enter");
  expect(await page.getByRole("region", { name: "Flame chart" }).innerText()).toContain("Checkout");
});

test("a mangled address still shows the recording", async () => {
  const page = await open(
    `${urls.served}#tab=flame&range=9-x&metric=toString&zoom=5.99999&threads=0-99999.x`,
  );
  expect(await page.locator("output").innerText()).toMatch(/^Total [1-9]/);
});
