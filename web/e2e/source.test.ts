// Inlined and awaiting frames, and the source view, on programs whose lines are known.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { cells, currentLine, figure, named, params, press, settled } from "./browser";
import { dotnet } from "./programs";
import { suite } from "./suite";

const { sandbox, open } = suite();

const exported = (file: string) => {
  sandbox.run("export", file, "--format", "html", "-o", `${file}.html`);
  return pathToFileURL(sandbox.path(`${file}.html`)).href;
};

test("an inlined method is marked, and leads to its hottest line", async () => {
  sandbox.run("record", "-o", "inlines", "--", ...dotnet("Scenarios", "source", "inlines", "700"));
  const url = await sandbox.view("inlines");
  const page = await open(`${url}#tab=methods&view=tree&search=Source.Heavy`);
  const path = (await cells(page, "Call tree")).map(([name]) => name);
  expect(path.join()).toMatch(
    /Host\(\),[\w.]+Middle\(double\)inlined,[\w.]+Heavy\(double\)inlined/,
  );

  await named(page.getByRole("row"), "Source.Heavy").first().click();
  await press(page, "s");
  const [here, own, total, tier, line, text] = await currentLine(page);
  const source = new URL("../../tests/targets/Scenarios/Source.cs", import.meta.url);
  expect(text).toBe(readFileSync(source, "utf8").split(/\r?\n/)[Number(line) - 1]);
  expect(text).toMatch(/\/\/ heavy$/);
  expect(tier).toMatch(/^\w/);
  expect(figure(own)).toBeGreaterThan(20);
  expect([here, total]).toEqual([own, own]);

  await page.getByTitle("Show the lines of all methods").click();
  await page.getByRole("row", { name: "Source.Light" }).first().click();
  expect((await currentLine(page))[5]).toMatch(/\/\/ light$/);
  await page.goto(`${url}#tab=source&threads=none`);
  await page.getByText("Nothing in this selection").waitFor();

  await page.goto(`${url}#tab=flame&inverted=1`);
  await settled(page);
  const canvas = page.locator("main canvas");
  await canvas.hover({ position: { x: 3, y: 30 } });
  expect(await page.getByRole("tooltip").innerText()).toMatch(/Source\.Heavy.*Inlined/s);
  await canvas.click({ position: { x: 3, y: 30 }, modifiers: ["Control"] });
  expect((await currentLine(page))[4]).toBe(line);

  const offline = await open(`${exported("inlines")}#tab=source`);
  expect(await offline.getByRole("note").innerText()).toContain("--embed-source");
  expect((await currentLine(offline)).slice(0, 5)).toEqual([here, own, total, tier, line]);
  expect(await offline.locator("main").textContent()).not.toContain("Math.Sqrt");
});

test("awaits have a metric and a mark, and embedded source is exported", async () => {
  const flags = ["--async", "--embed-source"];
  sandbox.run("record", "-o", "awaits", ...flags, "--", ...dotnet("Scenarios", "source", "lines"));
  const url = exported("awaits");
  const page = await open(`${url}#tab=methods&view=tree&metric=await&search=Source.Later`);
  const path = async () => (await cells(page, "Call tree")).map(([name]) => name).join();
  expect(await path()).toMatch(/Source\.Lines\(\)awaiting,[\w.]+Source\.Later\(\)/);

  await named(page.getByRole("row"), "Source.Later").first().hover();
  await page.getByRole("link", { name: "Show the source" }).last().click();
  expect((await currentLine(page))[5]).toContain("await Task.Yield();");
  expect(params(page).get("metric")).toBe("await");
});

test("task plumbing is hidden until it is asked for", async () => {
  sandbox.run("record", "-o", "plumbing", "--", ...dotnet("Scenarios", "source", "lines"));
  const page = await open(`${exported("plumbing")}#tab=methods&view=tree&search=Source.Later`);
  const paths = async () => (await cells(page, "Call tree")).map(([name]) => name).join();
  expect(await paths()).toMatch(/WorkerThreadStart.*Source\.Later/);
  expect(await paths()).not.toMatch(/Dispatch[^,]*,.*Source\.Later/);
  await page.getByLabel("Task plumbing").check();
  await settled(page);
  expect(await paths()).toMatch(/Dispatch[^,]*,.*Source\.Later/);
});
