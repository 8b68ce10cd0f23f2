// `npm run bench`: how fast the viewer is on 10 million samples. Prints a Markdown table.
// It measures a release build, or the binary that FLAREWALK names. Run it on an idle machine.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { resolve } from "node:path";
import type { Page } from "playwright-core";
import { launch, settled, VIEWPORT } from "../e2e/browser";
import { Sandbox, stop } from "../e2e/programs";

const SAMPLES = 10_000_000;
const DURATION_US = (SAMPLES / 32) * 10_000;
const ROUNDS = Number(process.env.ROUNDS ?? 5);

const cargo = (...args: string[]) => execFileSync("cargo", args, { stdio: ["ignore", 2, 2] });
const figures = new Map<string, number[]>();
const note = (name: string, value: number) =>
  figures.set(name, [...(figures.get(name) ?? []), value]);

/** Milliseconds from a change of route until its answers are drawn. */
function timeRoute(page: Page, fragment: string): Promise<number> {
  return page.evaluate(async (fragment) => {
    const began = performance.now();
    location.hash = fragment;
    await new Promise((done) => addEventListener("hashchange", done, { once: true }));
    do await new Promise(requestAnimationFrame);
    while (document.body.ariaBusy === "true");
    return performance.now() - began;
  }, fragment);
}

/** The frame rate while `act` runs. */
async function framesPerSecond(page: Page, act: () => Promise<void>): Promise<number> {
  const counter = await page.evaluateHandle(() => {
    const counter = { frames: 0, began: performance.now(), on: true };
    const count = () => counter.on && (counter.frames++, requestAnimationFrame(count));
    requestAnimationFrame(count);
    return counter;
  });
  await act();
  return counter.evaluate(
    (c) => ((c.on = false), (1000 * c.frames) / (performance.now() - c.began)),
  );
}

async function round(sandbox: Sandbox, page: Page, file: string): Promise<void> {
  let began = performance.now();
  sandbox.run("report", file, "--view", "top");
  const report = performance.now() - began;

  began = performance.now();
  const { child, line } = await sandbox.flarewalk(["view", "--no-open", file]);
  await page.goto(`${line}#tab=flame`);
  await page.locator("main canvas").waitFor();
  const first = performance.now() - began;
  note("First picture, from the command's start (ms)", first);
  note("The same, as a multiple of `report --view top`", first / report);

  const range = (from: number) => `range=${DURATION_US * from}-${DURATION_US * (from + 0.5)}`;
  for (const tab of ["flame", "flame&inverted=1", "summary", "methods", "timeline"]) {
    await timeRoute(page, `tab=${tab}&${range(0)}`);
    await settled(page);
    note(
      `New range of half the samples: ${tab.replace("&inverted=1", ", inverted")} (ms)`,
      await timeRoute(page, `tab=${tab}&${range(0.25)}`),
    );
  }

  await timeRoute(page, "tab=flame");
  const graph = page.getByRole("application", { name: "Flame graph" });
  await graph.evaluate((box) => box.scrollTo(0, 24 * 20));
  const box = await graph.boundingBox();
  const pause = () => page.waitForTimeout(220);
  note("Frames a second, idle", await framesPerSecond(page, () => page.waitForTimeout(1000)));
  const zoom = async () => {
    for (let turn = 0; turn < 10; turn++) {
      await page.mouse.click((box?.x ?? 0) + 20 + turn * 110, (box?.y ?? 0) + 70);
      await pause();
      await page.mouse.click((box?.x ?? 0) + 20, (box?.y ?? 0) + 30);
      await pause();
    }
  };
  note("Frames a second, zooming 100,000 nodes", await framesPerSecond(page, zoom));
  if (!page.url().includes("zoom=")) throw new Error("the clicks did not zoom");

  const peak = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))?.[1];
  note("Peak memory of the server (MB)", (Number(peak) * 1024) / 1e6);
  await stop(child);
}

async function exported(sandbox: Sandbox, page: Page): Promise<void> {
  const began = performance.now();
  await page.goto(`file://${sandbox.path("thrown.html")}#tab=flame`);
  await page.locator("main canvas").waitFor();
  note(
    "First picture of an export of a million samples and a million exceptions (ms)",
    performance.now() - began,
  );
}

const generate = (...args: string[]) =>
  cargo("run", "--release", "--example", "large_recording", ...args);

if (!process.env.FLAREWALK) {
  cargo("build", "--release", "--package", "flarewalk");
  process.env.FLAREWALK = resolve(
    "..",
    process.env.CARGO_TARGET_DIR ?? "target",
    "release/flarewalk",
  );
}
const sandbox = new Sandbox();
const browser = await launch();
try {
  const file = sandbox.path("large.flare");
  generate(file, String(SAMPLES));
  generate(sandbox.path("thrown.flare"), "1000000", "exceptions");
  sandbox.run("export", "thrown.flare", "--format", "html", "-o", "thrown.html");
  for (let done = 0; done < ROUNDS; done++) {
    console.error(`Round ${done + 1} of ${ROUNDS}`);
    const page = await browser.newPage({ viewport: VIEWPORT });
    await round(sandbox, page, file);
    await exported(sandbox, page);
    await page.close();
  }
  console.log(
    `${availableParallelism()} cores of ${cpus()[0].model}; Chromium ${browser.version()} with no GPU\n`,
  );
  console.log(`| 10 million samples | Median of ${ROUNDS} (least to most) |\n| --- | --- |`);
  for (const [name, values] of figures) {
    const sorted = values.sort((a, b) => a - b).map((value) => value.toFixed(value < 10 ? 2 : 0));
    console.log(
      `| ${name} | ${sorted[sorted.length >> 1]} (${sorted[0]} to ${sorted[sorted.length - 1]}) |`,
    );
  }
} finally {
  await browser.close();
  await sandbox.dispose();
}
