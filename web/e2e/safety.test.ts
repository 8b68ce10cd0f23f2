// Who the server answers, and that a recording's text stays text.
import { readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { pathToFileURL } from "node:url";
import { beforeAll, expect, test } from "vitest";
import { cells, openTab, press } from "./browser";
import { dotnet } from "./programs";
import { suite } from "./suite";

const { sandbox, open } = suite();
const MARKUP = `</script><img src=x onerror="alert(1)"><!--`;

beforeAll(() => writeFileSync(sandbox.path("<b>.folded"), `main;${MARKUP} 7\nmain;plain 3\n`));

/** The status of a request; a POST if it has a body. */
function status(
  url: string,
  headers: Record<string, string> = {},
  body?: unknown,
): Promise<number | undefined> {
  const options = {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...headers },
  };
  return new Promise((resolve, reject) => {
    request(url, options, (response) => resolve(response.resume().statusCode))
      .on("error", reject)
      .end(body ? JSON.stringify(body) : undefined);
  });
}

const LAUNCH = {
  target: { command: "true" },
  folder: "",
  alloc: "off",
  live: false,
  calls: [],
};

test("every request needs the token, a local Host and the page's own Origin", async () => {
  const url = await sandbox.view();
  const { origin, port } = new URL(url);
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/[\da-f]{32}\/$/);
  expect(await status(url)).toBe(200);
  expect(await status(`${url}api/hello`, { Origin: origin }, {})).toBe(200);
  expect(await status(url, { Host: "localhost:8000", Origin: "http://localhost:8000" })).toBe(200);

  for (const [route, body] of [
    [""],
    ["viewer.js"],
    ["api/hello", {}],
    ["api/record", LAUNCH],
  ] as const) {
    expect(await status(`${origin}/${route}`, {}, body)).toBe(403);
    expect(await status(`${origin}/${"0".repeat(32)}/${route}`, {}, body)).toBe(403);
    for (const Host of [`example.test:${port}`, "localhost.example.test"]) {
      expect(await status(url + route, { Host }, body)).toBe(403);
    }
    for (const Origin of ["http://example.test", "null", "http://127.0.0.1"]) {
      expect(await status(url + route, { Origin }, body)).toBe(403);
    }
  }
  expect(await (await fetch(`${url}api/status`, { method: "POST" })).json()).toBe(null);

  const socket = `:${Number(port).toString(16).toUpperCase().padStart(4, "0")} 00000000:0000 0A`;
  expect(readFileSync("/proc/net/tcp", "utf8")).toContain(`0100007F${socket}`);
  expect(new URL(await sandbox.view()).pathname).not.toBe(new URL(url).pathname);
});

test("the viewer of one file starts no programs", async () => {
  expect(await status(`${await sandbox.view("<b>.folded")}api/record`, {}, LAUNCH)).toBe(400);
});

test("the browser is given an address that works once", async () => {
  writeFileSync(sandbox.path("browser"), '#!/bin/sh\nprintf %s "$1" > part && mv part address\n', {
    mode: 0o755,
  });
  const { line } = await sandbox.flarewalk(["view", "<b>.folded"], {
    BROWSER: sandbox.path("browser"),
  });
  const address = () => readFileSync(sandbox.path("address"), "utf8");
  await expect
    .poll(address, { timeout: 30_000 })
    .not.toContain(new URL(line).pathname.slice(0, -1));
  expect((await open(address())).url()).toBe(line);
  expect(await status(address())).toBe(403);
});

test("a port in use and a missing file are each one line", async () => {
  const { port } = new URL(await sandbox.view());
  expect(sandbox.try("view", "--port", port).stderr).toMatch(
    /^flarewalk: cannot listen .*--port.*\n$/,
  );
  expect(sandbox.try("view", "gone.flare").stderr).toMatch(
    /^flarewalk: cannot open gone.flare.*\n$/,
  );
});

test("markup in a name is shown as text, served and exported", async () => {
  sandbox.run("export", "<b>.folded", "--format", "html", "-o", "page.html");
  for (const url of [
    await sandbox.view("<b>.folded"),
    pathToFileURL(sandbox.path("page.html")).href,
  ]) {
    const page = await open(`${url}#tab=methods`);
    expect((await cells(page, "Methods"))[0][0]).toBe(MARKUP);
    for (const key of "1234567890sh") await press(page, key);
    await openTab(page, "Flame graph");
    await page.locator("main canvas").hover({ position: { x: 5, y: 50 } });
    expect(await page.getByRole("tooltip").innerText()).toContain(MARKUP);
    expect(await page.locator("img").count()).toBe(0);
  }
});

test("awkward thread names are shown as they are", async () => {
  sandbox.run("record", "-o", "threads.flare", "--", ...dotnet("Scenarios", "threads"));
  const page = await open(`${await sandbox.view("threads.flare")}#tab=timeline`);
  const names = await page.getByRole("option").locator("span").allTextContents();
  expect(names).toEqual(expect.arrayContaining(["工作线程 №1", '=a;b\n\u001b[31m<&" 42']));
});

test("a stack of 20,000 frames opens in every form", async () => {
  const frames = Array.from({ length: 20_000 }, (_, depth) => `f${depth % 7}`);
  writeFileSync(sandbox.path("deep.folded"), `${frames.join(";")};leaf 5\nf0;other 1\n`);
  sandbox.run("export", "deep.folded", "--format", "html", "-o", "deep.html");
  for (const url of [
    await sandbox.view("deep.folded"),
    pathToFileURL(sandbox.path("deep.html")).href,
  ]) {
    const page = await open(`${url}#tab=flame`);
    await page
      .getByRole("application", { name: "Flame graph" })
      .evaluate((box) => box.scrollTo(0, 1e9));
    await press(page, "Shift");
    const canvas = page.locator("main canvas");
    await canvas.click({ position: { x: 5, y: ((await canvas.boundingBox())?.height ?? 0) - 8 } });
    await press(page, "ArrowDown");
    expect(await page.locator("main footer").innerText()).toMatch(/^leaf/);
    await page.goto(`${url}#tab=methods&view=tree&inverted=1`);
    await expect
      .poll(async () => (await cells(page, "Call tree"))[0]?.[0], { timeout: 30_000 })
      .toBe("leaf");
  }
});
