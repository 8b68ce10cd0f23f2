// The differential flame graph, and two heaps side by side.
import { expect, test } from "vitest";
import { cells, named, openTab, press, settled } from "./browser";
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

test("heap snapshots are compared, and a type that grew leads to what holds it", async () => {
  for (const links of ["100", "5000"]) {
    sandbox.run("record", "-o", links, "--heap", "--", ...dotnet("Scenarios", "holders", links));
  }
  const page = await open(await sandbox.view("5000", "--baseline", "100"));
  await page.getByRole("button", { name: "Heap snapshots" }).click();
  await settled(page);
  const [type, before, after, , objects] = (await cells(page, "Heap changes"))[0];
  expect([type, before, after]).toEqual(["Scenarios.Holders.Link", "2.40 kB", "120 kB"]);
  expect(objects).toMatch(/^\+4,900 /);

  await named(page.getByRole("row"), type).click();
  await settled(page);
  expect(await cells(page, "Heap types")).toEqual([[type, "5,000", "120 kB", "120 kB"]]);
  const paths = page.getByRole("region", { name: "Paths from roots" });
  expect(await paths.innerText()).toMatch(/static Scenarios\.Holders\.Chain\s+5,000 objects/);
});
