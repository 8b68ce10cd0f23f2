// A folder of rotated files, while its recorder is at work.
import { expect, test } from "vitest";
import { cells, params, settled } from "./browser";
import { dotnet } from "./programs";
import { suite } from "./suite";

const { sandbox, open } = suite();

test("the overview follows the recorder, and a cell or a peak opens its time", async () => {
  const record = () =>
    sandbox.run("record", "--rotate", "1s", "-o", "out", "--", ...dotnet("Shop", "2"));
  record();
  const page = await open(await sandbox.view("out"), { timezoneId: "Asia/Kolkata" });
  await expect.poll(() => cells(page, "Peaks")).toHaveLength(1);
  expect(await page.getByLabel("Gaps").first().innerText()).toContain("Every moment");
  record();
  await expect.poll(async () => (await cells(page, "Gaps")).at(0)?.at(-1)).toBe("a restart");

  await page.getByLabel("Heat map").click({ position: { x: 20, y: 200 } });
  await settled(page);
  expect(params(page).get("span")).toMatch(/^\d{16}-\d{16}$/);
  expect(await page.locator("main").innerText()).toMatch(/2 processes.*then a restart/s);
  await page.getByRole("application", { name: /^Time range/ }).press("+");
  const { started_unix_us } = JSON.parse(sandbox.run("report", "out", "--json")) as {
    started_unix_us: number;
  };
  const from = started_unix_us + Number(params(page).get("range")?.split("-")[0]);
  const clock = new Date(from / 1000).toLocaleTimeString("en-GB", { timeZone: "Asia/Kolkata" });
  expect(await page.getByTitle("Clear the time range").innerText()).toContain(clock);

  await page.getByRole("link", { name: "The whole folder" }).click();
  await page.getByRole("grid", { name: "Peaks" }).getByText("of a core").click();
  await settled(page);
  expect(await page.getByRole("group", { name: "CPU time" }).innerText()).toMatch(/\d s/);
});
