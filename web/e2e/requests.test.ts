// Requests, the holders of locks and leaks, on a service with planted faults.
import { beforeAll, expect, test } from "vitest";
import { cells, currentLine, openTab, params, settled } from "./browser";
import { dotnet } from "./programs";
import { suite } from "./suite";

const { sandbox, open } = suite();
let service: string;

beforeAll(async () => {
  const flags = ["--requests", "--native-alloc", "--heap", "-o", "shop.flare"];
  sandbox.run("record", ...flags, "--", ...dotnet("Service", "faults"));
  service = await sandbox.view("shop.flare");
});

test("an endpoint leads to its slow request, and both filter the other tabs", async () => {
  const page = await open(`${service}#tab=requests`);
  const order = (await cells(page, "Endpoints")).find(([name]) => name === "GET /order/{id}");
  expect(order?.[1]).toBe("201");
  await page.getByRole("grid", { name: "Endpoints" }).getByText("GET /order/{id}").click();
  await settled(page);
  expect((await cells(page, "Differences"))[0][0]).toContain("awaiting Stock.GetAsync");

  const { requests } = JSON.parse(
    sandbox.run("report", "shop.flare", "--view=requests", "--endpoint=order", "--json", "-n2"),
  ) as { requests: { id: number; start_us: number; duration_us: number }[] };
  // On a busy machine, the service's very first request can be the slowest.
  const slow = requests[0].start_us > requests[1].start_us ? requests[0] : requests[1];
  const end = slow.start_us + slow.duration_us;
  await page.goto(`${page.url()}&range=${end - 20}-${end + 20}`);
  await settled(page);
  const plot = page.getByLabel("Requests by their end");
  const box = (await plot.boundingBox()) ?? { width: 0, height: 0 };
  for (let y = 20; y < box.height && !params(page).has("request"); y += 16)
    await plot.click({ position: { x: box.width / 2, y } });
  expect(params(page).get("request")).toBe(String(slow.id));
  await page.getByTitle("Clear the time range").click();
  await settled(page);
  expect((await cells(page, "Where its time went")).join()).toContain("awaiting Stock.GetAsync");
  expect(await page.getByLabel("Its timeline").innerText()).toContain("On no thread");

  await page.goto(`${page.url().replace("tab=requests", "tab=methods")}&metric=await`);
  await settled(page);
  const methods = await page.locator("main").innerText();
  expect(methods).toContain("GetAsync");
  expect(methods).not.toContain("LoadTemplateAsync");
});

test("a lock opens its longest wait, with the holder's lane and stack", async () => {
  const page = await open(service);
  await openTab(page, "Locks");
  expect(await page.locator("main").innerText()).toMatch(/Deadlock: Thread \d+ "(Payer|Refunder)"/);
  await page.getByRole("grid", { name: "Locks" }).getByText("Rates.Reload → Thread.Sleep").click();
  await settled(page);
  expect([params(page).get("tab"), params(page).has("range")]).toEqual(["timeline", true]);
  await expect
    .poll(() => page.getByLabel("Holder").innerText())
    .toMatch(/Reloader \d+ holds it.*Shop\.cs/s);
  expect(await page.locator("[role=option][aria-selected=true]").innerText()).toContain("Reloader");
});

test("the part that grew leads to its caller, and a held type to its line", async () => {
  const page = await open(service);
  await openTab(page, "Memory");
  const [, used] =
    (await cells(page, "Parts")).find(([name]) => name.includes("malloc, used")) ?? [];
  expect(used).toMatch(/1\d\d MB/);
  await page.getByRole("button", { name: "Who called malloc" }).click();
  expect(params(page).get("metric")).toBe("native_live");

  await openTab(page, "Heap");
  await page.getByRole("grid", { name: "Heap types" }).getByText("decimal[]").first().click();
  await settled(page);
  expect(await page.getByLabel("Paths from roots").innerText()).toMatch(
    /Bus\.PricesChanged.*handler Cart\.OnPrices.*Cart\.prices/s,
  );
  await page.getByRole("button", { name: "Allocating line" }).click();
  expect((await currentLine(page)).at(-1)).toContain("new decimal[2000]");
});
