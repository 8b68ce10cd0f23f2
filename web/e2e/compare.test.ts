// The differential flame graph.
import { expect, test } from "vitest";
import { cells, openTab, press } from "./browser";
import { dotnet } from "./programs";
import { suite } from "./suite";

const { sandbox, open } = suite();

test("a baseline adds a tab that shows what grew, and what did not", async () => {
  for (const throws of ["80", "400"]) {
    sandbox.run(
      "record",
      "-o",
      `${throws}.flare`,
      "--",
      ...dotnet("Scenarios", "exceptions", throws),
    );
  }
  const page = await open(
    `${await sandbox.view("400.flare", "--baseline", "80.flare")}#metric=exceptions`,
  );
  expect(await page.locator("output").innerText()).toBe("180 in 80.flare → 500: +320 (+177.8%)");
  const rows = (await cells(page, "Changes")).map((row) => row.slice(0, 4));
  expect(rows[0]).toEqual(["Scenarios.OutOfStockException", "80", "400", "+320 (+400.0%)"]);
  expect(rows).toContainEqual(["System.NullReferenceException", "100", "100", "no change"]);

  await page.getByRole("application", { name: "Flame graph" }).focus();
  await press(page, "ArrowUp");
  expect(await page.locator("main footer").innerText()).toMatch(/Before\s180\sAfter\s500/);
  await page.getByLabel("Metric").selectOption("live");
  await page.getByText("Both recordings need it").waitFor();
  await openTab(page, "Exceptions");
  expect((await cells(page, "Exception types"))[0][1]).toBe("400");
});
