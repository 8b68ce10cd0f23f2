// The start page: launch, attach, watch, stop and open.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { commandLine } from "../src/format";
import { card, cells, settled } from "./browser";
import { dotnet, stop } from "./programs";
import { suite } from "./suite";

const { sandbox, open } = suite();

const click = (page: Page, name: string) => page.getByRole("button", { name, exact: true }).click();
const headline = (page: Page) => expect.poll(() => page.getByRole("status").innerText());
const output = (page: Page) =>
  page.getByRole("region", { name: "Output" }).locator("pre").innerText();
const topMethods = (page: Page) =>
  expect.poll(async () => (await cells(page, "Top methods")).join());

async function launch(page: Page, command: string): Promise<void> {
  await page.getByRole("textbox", { name: /^Command/ }).fill(command);
  await click(page, "Start recording");
}

test("launches a command with chosen modes, shows it as it runs, stops it and explores it", async () => {
  const page = await open(await sandbox.view());
  await page.getByLabel("Track survivors").check();
  await page.getByLabel("Source text").check();
  await page.getByLabel("Trace calls").fill("Shop.Ledger.* Shop.Checkout.ServeCustomer");
  await page.getByLabel("Sample rate").fill("50");
  await launch(page, commandLine(dotnet("Shop", "600")));
  await headline(page).toBe("Recording");
  expect(await page.locator(".progress code").innerText()).toContain("--live --embed-source");
  await topMethods(page).toContain("EditDistance");

  await click(page, "Explore so far");
  await expect.poll(() => page.getByLabel("Notes").innerText()).toContain("still being written");
  await page.goBack();
  await click(page, "Stop");
  await click(page, "Explore");
  const facts = page.getByRole("region", { name: "Recording" });
  expect(await facts.innerText()).toMatch(
    /stopped by SIGTERM.* 50 Hz.*survivors tracked.*Shop\.Ledger\.\*, Shop\.Checkout/s,
  );
  expect(await page.locator("main").innerText()).not.toContain("still being written");

  await page.getByRole("link", { name: "Flarewalk" }).click();
  await page.getByRole("row", { name: "Shop.flare" }).waitFor();
});

test("attaches to a listed process, which goes on after Stop", async () => {
  const { child } = await sandbox.start(dotnet("Scenarios", "service"));
  const page = await open(await sandbox.view());
  await click(page, "Attach to a process");
  await page.getByRole("gridcell", { name: String(child.pid), exact: true }).click();
  await click(page, "Start recording");
  await topMethods(page).toContain("Scenarios.Work");
  await click(page, "Stop");
  await click(page, "Explore");
  expect(await page.getByRole("region", { name: "Recording" }).innerText()).toContain(
    `pid ${child.pid} · attached`,
  );
  child.stdin?.end();
  await expect.poll(() => child.exitCode).toBe(3);
});

test("a recording with a time limit can be explored while its program goes on", async () => {
  const page = await open(await sandbox.view());
  await page.getByLabel("Stop after").fill("1");
  await launch(page, "sleep 600");
  await headline(page).toBe("Recorded; the program goes on");
  await click(page, "Stop");
  await click(page, "New recording");
});

test("no shell runs the command, and a failure says why", async () => {
  const page = await open(await sandbox.view());
  await launch(page, `echo '<b>hi</b>' $HOME; touch made`);
  await expect.poll(() => output(page)).toContain("<b>hi</b> $HOME; touch made");
  await click(page, "New recording");
  expect(existsSync(sandbox.path("made"))).toBe(false);

  await launch(page, "echo 'open");
  expect(await page.getByRole("alert").innerText()).toContain("never closed");
  await launch(page, "no-such-program");
  await headline(page).toBe("Nothing was recorded");
  expect(await output(page)).toContain("no-such-program");
});

test("a program that ignores Stop can be forced, and ending the viewer ends its recording", async () => {
  const viewer = await sandbox.flarewalk(["view", "--no-open"]);
  const page = await open(viewer.line);
  const started = async (script: string) => {
    await launch(page, commandLine(["sh", "-c", `${script}; echo pid=$$; exec sleep 600`]));
    await expect.poll(() => output(page)).toMatch(/pid=\d+/);
    const stat = `/proc/${/pid=(\d+)/.exec(await output(page))?.[1] ?? ""}/stat`;
    return () => existsSync(stat) && !readFileSync(stat, "utf8").includes(") Z ");
  };
  const stubborn = await started("trap '' TERM");
  await click(page, "Stop");
  await headline(page).toContain("Waiting");
  expect(stubborn()).toBe(true);
  await click(page, "Force stop");
  await expect.poll(stubborn).toBe(false);

  await click(page, "New recording");
  const obedient = await started("true");
  await page.close();
  await stop(viewer.child);
  expect([viewer.child.exitCode, obedient()]).toEqual([0, false]);
});

test("opens a recording from a folder, and says what is wrong with another", async () => {
  mkdirSync(sandbox.path("old runs"));
  sandbox.run(
    "record",
    "-o",
    "old runs/a #1.flare",
    "--",
    ...dotnet("Scenarios", "exceptions", "80"),
  );
  writeFileSync(sandbox.path("old runs/empty.flare"), "");
  const page = await open(await sandbox.view());
  await page.getByRole("row", { name: "old runs/" }).click();
  await page.getByRole("row", { name: "a #1.flare" }).click();
  await expect.poll(() => card(page, "Exceptions")).toBe("180");

  await page.goBack();
  await page.getByRole("row", { name: "empty.flare" }).click();
  await page.getByText("it is empty").first().waitFor();
  await page.getByRole("link", { name: "Back to the start page" }).click();
  await page.getByRole("row", { name: "empty.flare" }).waitFor();
  await page.getByLabel("Path of a recording").fill("nowhere");
  await click(page, "Open");
  await settled(page);
  expect(await page.getByRole("alert").innerText()).toContain("cannot open nowhere");
});
