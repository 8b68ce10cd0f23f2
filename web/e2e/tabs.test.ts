// Every tab, on recordings of programs whose answers are known.
import { beforeAll, expect, test } from "vitest";
import { THEMES } from "../src/palette";
import {
  card,
  cells,
  currentLine,
  figure,
  named,
  openTab,
  params,
  pixels,
  press,
  settled,
} from "./browser";
import { dotnet } from "./programs";
import { suite } from "./suite";

const { sandbox, open } = suite();
let shop: string;

async function record(flags: string[], command: string[]): Promise<string> {
  const file = `${command.slice(2).join("-")}.flare`;
  sandbox.run("record", "-o", file, ...flags, "--", ...command);
  return sandbox.view(file);
}

beforeAll(async () => {
  shop = await record(["--live"], dotnet("Shop", "3"));
});

test("the summary has the report's totals, the settings, a chart and the top rows", async () => {
  const report = JSON.parse(sandbox.run("report", "3.flare", "--json")) as Record<string, number>;
  const page = await open(shop);
  expect(report.exceptions).toBeGreaterThan(0);
  expect(figure(await card(page, "Exceptions"))).toBe(report.exceptions);
  const facts = await page.getByRole("region", { name: "Recording" }).innerText();
  expect(facts).toMatch(/Shop\.dll 3.*\.NET \d+\.\d+.*exit code 0.*Hz.*survivors tracked/s);
  expect(facts).toContain(`${report.samples.toLocaleString("en")} samples`);
  const chart = page.getByLabel("Activity over time").locator("canvas");
  for (const series of ["alloc", "heap", "gc", "exception"] as const) {
    expect(await pixels(chart, THEMES.light[series]), series).toBeGreaterThan(20);
  }
  expect(
    (await cells(page, "Top types"))
      .slice(0, 2)
      .map(([type]) => type)
      .sort(),
  ).toEqual(["int[]", "string"]);

  await named(page.getByLabel("Top methods"), "Search.EditDistance").first().click();
  await expect.poll(() => page.getByLabel("Selected method").innerText()).toContain("EditDistance");
});

test("the flame graph zooms, searches, inverts and folds", async () => {
  const page = await open(`${shop}#tab=flame&metric=exceptions`);
  const canvas = page.locator("main canvas");
  const nameAt = async (row: number) => {
    await canvas.hover({ position: { x: 3, y: row * 20 + 10 } });
    return page.getByRole("tooltip").locator("strong").innerText();
  };
  expect(await nameAt(0)).toBe("all");

  await page.getByLabel("Invert").check();
  await settled(page);
  const type = await nameAt(1);
  expect(type).toMatch(/^(System.Format|Shop.CardDeclined)Exception$/);
  await canvas.click({ position: { x: 3, y: 30 } });
  await settled(page);
  await canvas.hover({ position: { x: 1200, y: 30 } });
  expect(await page.getByRole("tooltip").innerText()).toContain(type);
  await page.getByRole("button", { name: "Reset zoom" }).click();
  expect(params(page).has("zoom")).toBe(false);

  await page.getByLabel("Search frames").fill("shop*servecustomer");
  await settled(page);
  expect(await page.locator("output").innerText()).toMatch(/^Matched 100\.0%/);
  expect(await pixels(canvas, THEMES.light.match)).toBeGreaterThan(10_000);
  await page.getByLabel("Search frames").fill("ApplyCoupon");
  await settled(page);
  const share = figure((await page.locator("output").innerText()).replace("Matched", ""));
  expect(share > 5 && share < 95, `${share}%`).toBe(true);

  await page.getByLabel("Search frames").fill("");
  for (const metric of ["cpu", "wall", "lock", "alloc", "objects", "live"]) {
    await page.getByLabel("Metric").selectOption(metric);
    await settled(page);
    expect(await pixels(canvas), metric).toBeGreaterThan(50_000);
  }
  await page.getByLabel("Invert").uncheck();
  await page.getByLabel("Metric").selectOption("cpu");
  await settled(page);
  const unfolded = await pixels(canvas);
  await page.getByLabel("Own code only").check();
  await settled(page);
  expect(await pixels(canvas)).toBeLessThan(unfolded);
});

test("methods sort, and show callers, callees and the call tree", async () => {
  const page = await open(`${shop}#tab=methods&metric=alloc&search=Shop.Checkout`);
  await page.getByRole("button", { name: "Method", exact: true }).click();
  await settled(page);
  const names = (await cells(page, "Methods")).map(([name]) => name.toLowerCase());
  expect(names.length).toBeGreaterThan(2);
  expect(names).toEqual(names.toSorted());

  await named(page.getByLabel("Methods", { exact: true }), "Checkout.PrintReceipt(").click();
  await settled(page);
  expect((await cells(page, "Callers"))[0][0]).toBe("Shop.Checkout.ServeCustomer()");
  expect((await cells(page, "Callees")).join()).toContain("Concat");

  await page.getByRole("button", { name: "Call tree" }).click();
  await page.getByLabel("Find methods").fill("ServeCustomer");
  await settled(page);
  const path = (await cells(page, "Call tree")).map(([name]) => name);
  expect(path.join()).toMatch(/Shop\.Program\.Work.*Shop\.Checkout\.ServeCustomer/);
  expect(path.join()).not.toContain("PrintReceipt");
  await page.getByRole("row", { name: "ServeCustomer" }).first().click();
  await press(page, "ArrowRight");
  expect((await cells(page, "Call tree")).join()).toContain("PrintReceipt");
});

test("the timeline has a lane for each thread, which opens into a flame chart", async () => {
  const page = await open(`${shop}#tab=timeline`);
  const lanes = await page.getByRole("option").allInnerTexts();
  for (const name of ["Search", "Checkout 1", "Checkout 2", "Accounting"])
    expect(lanes.join()).toContain(name);
  for (const state of ["cpu", "blocked", "lock", "gc", "jit", "exception"] as const) {
    expect(await pixels(page.locator(".lanes canvas"), THEMES.light[state]), state).toBeGreaterThan(
      5,
    );
  }

  await page.getByRole("option", { name: "Accounting" }).click();
  await page.getByLabel("Search frames").fill("Ledger.Audit");
  await settled(page);
  const chart = page.getByRole("region", { name: "Flame chart" });
  expect(await chart.innerText()).toContain("Drawn from samples");
  expect(await pixels(chart.locator("canvas"), THEMES.light.match)).toBeGreaterThan(5000);
});

test("traced calls are counted exactly, and their flame chart has a box for each", async () => {
  const url = await record(["--calls", "Scenarios.Traced.*"], dotnet("Scenarios", "calls"));
  const page = await open(`${url}#tab=methods&metric=calls&search=Traced.Fibonacci`);
  expect((await cells(page, "Methods"))[0][2]).toBe("1,973");

  await openTab(page, "Timeline");
  await page.getByRole("option", { name: "dotnet" }).first().click();
  await settled(page);
  const chart = page.getByRole("region", { name: "Flame chart" });
  expect(await chart.innerText()).toContain("timed exactly");
  await chart.getByRole("application").focus();
  const seen = [];
  for (const key of [
    "ArrowDown",
    "ArrowDown",
    "ArrowRight",
    "ArrowUp",
    ...Array<string>(10).fill("ArrowRight"),
  ]) {
    await press(page, key);
    seen.push(/Traced\.(\w+)/.exec(await chart.locator("footer").innerText())?.[1]);
  }
  expect(seen).toEqual([
    "Outer",
    "Inner",
    "Inner",
    ...Array<string>(10).fill("Outer"),
    "Fibonacci",
  ]);
});

test("choosing a type shows the paths that allocated it", async () => {
  const page = await open(`${shop}#tab=allocations`);
  await page.getByLabel("Find types").fill("int[]");
  await settled(page);
  const [[type, , objects]] = await cells(page, "Types");
  expect(type).toBe("int[]");
  await page.getByRole("row", { name: "int[]" }).first().click();
  await page.getByLabel("Measure").getByRole("button", { name: "Objects" }).click();
  await page.getByLabel("Invert").check();
  await settled(page);
  await page.getByRole("application", { name: "Flame graph" }).focus();
  await press(page, "ArrowDown");
  expect(await page.locator("main footer").innerText()).toMatch(
    new RegExp(`^int\\[\\].*${objects} · 100\\.0%`, "s"),
  );

  await page.getByLabel("Find types").fill("");
  await page
    .getByLabel("Types", { exact: true })
    .getByRole("button", { name: "Survivors" })
    .click();
  await settled(page);
  const [survivor, , , , , alive] = (await cells(page, "Types"))[0];
  expect([survivor, alive]).toEqual(["byte[]", expect.stringMatching(/^4\.\d\d MB$/)]);
});

test("exceptions come with their counts, messages, threads and stacks", async () => {
  const page = await open(
    `${await record([], dotnet("Scenarios", "exceptions", "800"))}#tab=exceptions`,
  );
  expect(await cells(page, "Exception types")).toEqual([
    ["Scenarios.OutOfStockException", "800", ""],
    ["System.NullReferenceException", "100", ""],
  ]);
  expect((await cells(page, "Messages"))[0].slice(0, 2)).toEqual([
    "no lamps for card 4111-secret",
    "800",
  ]);
  expect((await cells(page, "Throwing threads")).map(([, count]) => count)).toEqual(
    Array(8).fill("100"),
  );
  const stacks = page.getByRole("region", { name: "Stacks" });
  expect(await stacks.textContent()).toMatch(
    /caught in Exceptions.CatchOrdinary.*Throw\(\).*PassOn\(\)/s,
  );

  await page.getByRole("row", { name: "NullReference" }).click();
  await settled(page);
  expect(await stacks.textContent()).toContain("Exceptions.Dereference");
});

test("GC, JIT and Locks list what the report lists", async () => {
  const report = (view: string) =>
    JSON.parse(sandbox.run("report", "3.flare", "--view", view, "--json")) as Record<
      string,
      unknown[]
    >;
  const page = await open(`${shop}#tab=gc`);
  expect(figure(await card(page, "Collections"))).toBe(report("gc").collections.length);
  await page.getByRole("row").nth(1).click();
  await page.getByTitle("Show it in the timeline").first().click();
  await settled(page);
  expect([params(page).get("tab"), params(page).has("range")]).toEqual(["timeline", true]);

  await page.getByTitle("Clear the time range").click();
  await openTab(page, "JIT");
  expect(figure(await page.locator("main h2").innerText())).toBe(report("jit").methods.length);
  await page.getByLabel("Find methods").fill("Shop.Ledger.Audit");
  await settled(page);
  expect((await cells(page, "Compilations"))[0].slice(0, 2)).toEqual([
    "Shop.Ledger.Audit()",
    "tier 0",
  ]);

  await openTab(page, "Locks");
  // Once the JIT has inlined Ledger.Book, its caller does the waiting.
  expect((await cells(page, "Waits"))[0][0]).toMatch(/^Shop\.(Ledger|Checkout)\./);
  expect(await page.getByRole("region", { name: "Stack" }).textContent()).toContain(
    "ServeCustomer",
  );
});

test("a tab with no data says how to record it", async () => {
  const page = await open(await record(["--alloc", "off"], dotnet("Scenarios", "hello")));
  await openTab(page, "Allocations");
  expect(await page.locator("main").innerText()).toContain("--alloc sampled");
  await openTab(page, "Exceptions");
  expect(await page.locator("main").innerText()).toContain("there were none");
  await openTab(page, "Flame graph");
  for (const flag of ["live", "calls"]) {
    await page.getByLabel("Metric").selectOption(flag);
    await expect.poll(() => page.locator("main pre").innerText()).toContain(`--${flag}`);
  }
});

test("settings change the page, and are remembered by the next server", async () => {
  const page = await open(`${shop}#tab=settings`, { colorScheme: "dark" });
  const theme = (of = page) => of.locator("html").getAttribute("data-theme");
  expect(await theme()).toBe("dark");
  const stored = async (act: () => Promise<void>) =>
    Promise.all([page.waitForResponse(/settings$/), act()]);
  for (const name of ["Light", "µs", "Bytes"]) {
    await stored(() => page.getByRole("button", { name, exact: true }).click());
  }
  await page.getByLabel("Long GC pause").fill("0");
  await stored(() => page.keyboard.press("Tab"));
  expect(await theme()).toBe("light");

  const later = await open(await sandbox.view("3.flare"), { colorScheme: "dark" });
  expect(await theme(later)).toBe("light");
  expect(await card(later, "CPU time")).toMatch(/^[\d,]+ µs$/);
  expect(await card(later, "Allocated")).toMatch(/^[\d,]+ B$/);
  await openTab(later, "GC");
  expect(await later.locator(".long").count()).toBe((await cells(later, "Collections")).length);
  await stored(() => page.getByRole("button", { name: "Restore defaults" }).click());
});

test("the summary opens with a finding, which leads to its line and its tab", async () => {
  const page = await open(await record([], dotnet("Scenarios", "findings", "induced-collections")));
  const finding = page.getByRole("article", { name: "induces garbage collections" });
  expect(await finding.textContent()).toMatch(/20 .*Findings\.Tidy.*Remove the call/s);
  await finding.getByRole("link", { name: /^Findings\.cs:\d+$/ }).click();
  // The collections are so short that the line may have no sample, and so no cells of figures.
  expect((await currentLine(page)).at(-1)).toContain("GC.Collect(");
  await page.goBack();
  await finding.getByRole("link", { name: "GC" }).click();
  await settled(page);
  expect(await cells(page, "Collections")).toHaveLength(20);
  await openTab(page, "Heap");
  expect(await page.locator("main").innerText()).toContain("flarewalk record --heap");
});
