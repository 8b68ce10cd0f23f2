// Usage: node browser.js svg|speedscope FILE. Opens the file in Chromium and prints what it shows.

const { chromium } = require("playwright-core");
const { execSync } = require("node:child_process");
const { pathToFileURL } = require("node:url");

const checks = {
  async svg(page, file) {
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    await page.goto(pathToFileURL(file).href);
    const [root, first] = [0, 1].map((index) => page.locator("#frames > svg > rect").nth(index));
    const width = async () => Math.round((100 * (await first.boundingBox()).width) / (await root.boundingBox()).width);

    const widths = { before: await width() };
    await first.click();
    const tooltip = (await page.locator("#tip text").allTextContents()).join(" | ");
    widths.zoomed = await width();
    await page.keyboard.press("Escape");
    widths.reset = await width();
    await page.keyboard.type("/cart");
    return { errors, title: await page.title(), tooltip, widths, matched: await page.textContent("#matched") };
  },

  // The total and self figures of each row of the table of functions.
  async speedscope(page, file) {
    await page.goto(pathToFileURL(require.resolve("speedscope/dist/release/index.html")).href);
    await page.setInputFiles("input[type=file]", file);
    await page.getByText("Sandwich").click();
    await page.getByText("Shop.Main()").waitFor();
    const rows = await page.$$eval("tr:has(td)", (rows) => rows.map((row) => Array.from(row.cells, (cell) => cell.innerText)));
    return Object.fromEntries(rows.map(([total, self, name]) => [name.trim(), [total, self]]));
  },
};

(async () => {
  const [check, file] = process.argv.slice(2);
  const executablePath = execSync("command -v chromium", { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  try {
    console.log(JSON.stringify(await checks[check](await browser.newPage(), file)));
  } finally {
    await browser.close();
  }
})();
