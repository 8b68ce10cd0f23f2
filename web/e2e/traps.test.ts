// What a new user does that a page can get wrong: small windows, other units, reloads and second tabs.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import type { Page } from "playwright-core";
import { beforeAll, expect, test } from "vitest";
import { commandLine } from "../src/format";
import { cells, drag, figure, openTab, params, press, settled } from "./browser";
import { dotnet } from "./programs";
import { suite } from "./suite";

const { sandbox, open } = suite();
let url = "";

beforeAll(async () => {
  const flags = ["--requests", "--heap", "--native-alloc", "--embed-source"];
  sandbox.run("record", "-o", "service.flare", ...flags, "--", ...dotnet("Service"));
  url = await sandbox.view("service.flare");
});

const button = (page: Page, name: string | RegExp) =>
  page.getByRole("button", { name, exact: true });
const rowsOf = (page: Page, table: string) => page.locator(`table[aria-label="${table}"] tbody tr`);
const selected = (page: Page) => page.locator('main tr[aria-selected="true"]').first().innerText();

async function click(page: Page, name: string | RegExp): Promise<void> {
  await button(page, name).first().click();
  await settled(page);
}

/** The figures that are cut or that overlap, and the columns of text that have no room. */
const clipped = (page: Page) =>
  page.evaluate(() => {
    const all = (selector: string) => [...document.querySelectorAll(selector)];
    const cut = all(".figure, .card strong, .share, output, th, body").filter(
      (element) => element.clientWidth > 0 && element.scrollWidth > element.clientWidth + 1,
    );
    const spilt = all(".share > span").filter(
      (it) =>
        it.getBoundingClientRect().left < (it.parentElement?.getBoundingClientRect().left ?? 0) - 1,
    );
    const narrow = all("td.wide").filter((cell) => cell.clientWidth < 100);
    return [...cut, ...spilt, ...narrow].map((element) => element.textContent.slice(0, 60));
  });

test("at 900 px and in the longest units, no figure is cut, and a method keeps its name", async () => {
  const page = await open(url, { viewport: { width: 900, height: 700 } });
  await openTab(page, "Settings");
  await click(page, "µs");
  await click(page, "Bytes");
  for (const tab of await page.getByRole("tab").allInnerTexts()) {
    await openTab(page, tab);
    expect(await clipped(page), tab).toEqual([]);
  }
  await click(page, "Restore defaults");
  for (const tab of ["Summary", "GC", "JIT", "Locks", "Requests", "Methods"]) {
    await openTab(page, tab);
    const scrolls = (all: Element[]) => all.some((it) => it.scrollWidth > it.clientWidth);
    expect(await page.locator(".table").evaluateAll(scrolls), tab).toBe(false);
  }
  const members = page.locator('table[aria-label="Methods"] .core');
  const cut = await members.evaluateAll((all) =>
    all.filter((it) => it.textContent.length < 24 && it.scrollWidth > it.clientWidth),
  );
  expect([(await members.count()) > 50, cut]).toEqual([true, []]);
});

test("the address holds rows, selection, search and branches through a reload and another tab", async () => {
  const page = await open(`${url}#tab=methods`);
  const survives = async (read: () => Promise<unknown>) => {
    const before = await read();
    await page.reload();
    await settled(page);
    expect(await read()).toEqual(before);
    await openTab(page, "GC");
    await page.reload();
    await openTab(page, "Methods");
    expect(await read()).toEqual(before);
  };
  await click(page, "Show more");
  await rowsOf(page, "Methods").nth(250).click();
  await survives(async () => [await rowsOf(page, "Methods").count(), await selected(page)]);

  await click(page, "Call tree");
  await page.getByLabel("Find methods").fill("System");
  await settled(page);
  for (let times = 0; times < 3; times++) {
    await page.locator('.branch [aria-expanded="false"]:enabled').first().click();
    await settled(page);
  }
  await survives(() => cells(page, "Call tree"));
  expect(await page.getByLabel("Find methods").inputValue()).toBe("System");
});

test("a small method is found, and `s` opens the source of the row that has the focus", async () => {
  const page = await open(`${url}#tab=settings`);
  await page.getByLabel("Smallest share").fill("20");
  await press(page, "Enter");
  for (const [view, table] of [
    ["table", "Methods"],
    ["tree", "Call tree"],
  ]) {
    await page.goto(`${url}#tab=methods&metric=wall&view=${view}&search=Rates.Reload`);
    await settled(page);
    expect((await cells(page, table)).join()).toContain("Reload");
  }
  await rowsOf(page, "Call tree").filter({ hasText: "Rates.Reload" }).first().click();
  await settled(page);
  const caller = rowsOf(page, "Callers").first();
  const method = await caller.locator("[data-method]").getAttribute("data-method");
  await caller.focus();
  await press(page, "s");
  expect([params(page).get("tab"), params(page).get("method")]).toEqual(["source", method]);
  await openTab(page, "Settings");
  await click(page, "Restore defaults");
});

test("every filter is in sight, idleness is told, and no key acts behind a dialog", async () => {
  const page = await open(`${url}#tab=methods&metric=wall`);
  expect(await page.locator("main").innerText()).toMatch(/Set aside: \d/);
  await page.getByLabel("Own code only").check();
  await page.getByLabel("Group by").selectOption("type");
  await openTab(page, "Summary");
  expect((await page.locator("header .chip").allInnerTexts()).join()).toMatch(/Own code.*By type/s);
  expect(await page.getByLabel("CPU time by category").innerText()).toMatch(/JIT \d/);

  const listed = async () => {
    await click(page, "All threads");
    const rows = await page.locator(".choice").count();
    await page.locator("dialog button").first().focus();
    await press(page, "7", "Escape");
    return rows;
  };
  const all = await listed();
  await drag(page.locator(".strip canvas"), 0.002, 0.02);
  expect(await listed()).toBeLessThan(all / 2);
  expect(params(page).get("tab")).toBe("summary");
});

test("a collection has its thread, stack and pauses, and a tier has just its own rows", async () => {
  const page = await open(`${url}#tab=gc`);
  await rowsOf(page, "Collections").first().click();
  await settled(page);
  const detail = page.getByRole("region", { name: "Collection", exact: true });
  expect(await detail.innerText()).toMatch(/set off by .* \d+.*Pause of/s);
  expect(await detail.locator(".trace .name").count()).toBeGreaterThan(0);
  await click(page, /^Pause of/);
  expect(params(page).get("tab")).toBe("timeline");

  await page.goto(`${url}#tab=jit&rows=100000`);
  await settled(page);
  for (const [at, [, count]] of (await cells(page, "By tier")).entries()) {
    await rowsOf(page, "By tier").nth(at).click();
    await settled(page);
    expect(await rowsOf(page, "Compilations").count()).toBe(figure(count));
  }
});

test("an exported page has its name, and opens on the metric that was asked for", async () => {
  sandbox.run("export", "service.flare", "-o", "page.html", "--metric", "alloc", "--own-code");
  const page = await open(pathToFileURL(sandbox.path("page.html")).href);
  expect(await page.locator("h1 strong").innerText()).toBe("service.flare");
  expect(await page.getByLabel("Metric").inputValue()).toBe("alloc");
  expect(await page.getByLabel("Own code only").isChecked()).toBe(true);
});

test("two viewers keep each other's settings", async () => {
  const pages = [
    await open(`${url}#tab=settings`),
    await open(`${await sandbox.view("service.flare")}#tab=settings`),
  ];
  const stored = () => readFileSync(sandbox.path("flarewalk/viewer.json"), "utf8");
  await click(pages[0], "Dark");
  await expect.poll(stored).toContain('"dark"');
  await click(pages[1], "kB");
  await expect.poll(stored).toContain('"kB"');
  expect(stored()).toContain('"dark"');
});

test("Stop ends all that a script started, from any tab, though a request has failed", async () => {
  const start = await sandbox.view();
  const [page, second] = [await open(start), await open(start)];
  const script = "sleep 600 & echo pid=$!; setsid sleep 600 & echo pid=$!; wait";
  await page.getByRole("textbox", { name: /^Command/ }).fill(commandLine(["sh", "-c", script]));
  await button(page, "Start recording").click();
  const pids = async () => [...(await page.locator("pre").innerText()).matchAll(/pid=(\d+)/g)];
  await expect.poll(pids).toHaveLength(2);
  const lives = ([, pid]: string[]) =>
    existsSync(`/proc/${pid}/stat`) && !readFileSync(`/proc/${pid}/stat`, "utf8").includes(") Z ");

  await new Promise((failed) => {
    void page.route("**/api/status", (route) => route.fulfill({ status: 400 }).then(failed), {
      times: 1,
    });
  });
  await button(second, "Stop").click();
  await expect.poll(() => page.getByRole("status").innerText()).toBe("Stopped");
  expect((await pids()).filter(lives)).toEqual([]);
  expect(await page.getByRole("alert").count()).toBe(0);
});

test("a typed name is of the listed folder, all of which is within reach", async () => {
  mkdirSync(sandbox.path("many/inner"), { recursive: true });
  writeFileSync(sandbox.path("many/inner/first.folded"), "a 1\n");
  writeFileSync(sandbox.path("many/service.flare"), "listed 1\n");
  for (let number = 0; number < 2100; number++)
    writeFileSync(sandbox.path(`many/${number}.gz`), "");
  const page = await open(await sandbox.view());
  await page.getByRole("row", { name: "many/" }).click();
  await click(page, "Show more");
  await click(page, "Show more");
  await page.locator("tr", { hasText: "inner/" }).dblclick({ delay: 100 });
  await page.locator("tr", { hasText: "first.folded" }).waitFor();
  await page.locator("tr", { hasText: "../" }).click();
  await button(page, "Show more").waitFor();
  await page.getByLabel("Path of a recording").fill("service.flare");
  await press(page, "Enter");
  await expect.poll(() => params(page).get("file")).toBe(sandbox.path("many/service.flare"));
});
