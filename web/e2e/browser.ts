// Chromium, and the things that tests do with the viewer's page.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium, type Browser, type Locator, type Page } from "playwright-core";

export function onPath(...names: string[]): string {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const found = folders
    .flatMap((folder) => names.map((name) => join(folder, name)))
    .find((path) => existsSync(path));
  if (!found) throw new Error(`there is no ${names[0]} on PATH`);
  return found;
}

export function launch(): Promise<Browser> {
  const executablePath = onPath("chromium", "chromium-browser", "google-chrome");
  const quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"];
  return chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", "--no-first-run", ...quiet],
  });
}

export const VIEWPORT = { width: 1280, height: 720 };

/** In a page, waits until it has every answer that it asked for, and has drawn them. */
export async function calm(): Promise<void> {
  for (let frames = 0; frames < 3; frames = document.body.ariaBusy === "true" ? 0 : frames + 1) {
    await new Promise(requestAnimationFrame);
  }
}

export async function settled(page: Page): Promise<void> {
  await page.waitForSelector("main, .empty a, .toast");
  await page.evaluate(calm);
}

export async function openTab(page: Page, name: string): Promise<void> {
  await page.getByRole("tab", { name, exact: true }).click();
  await settled(page);
}

export async function press(page: Page, ...keys: string[]): Promise<void> {
  for (const key of keys) {
    await page.keyboard.press(key);
    await settled(page);
  }
}

/** Drags across an element, between two shares of its width. */
export async function drag(target: Locator, from: number, to: number): Promise<void> {
  const box = await target.boundingBox();
  if (!box) throw new Error("there is nothing to drag on");
  const { mouse } = target.page();
  await mouse.move(box.x + box.width * from, box.y + 20);
  await mouse.down();
  await mouse.move(box.x + box.width * to, box.y + 20, { steps: 3 });
  await mouse.up();
  await settled(target.page());
}

/** The text of a table's cells, row by row. */
export function cells(page: Page, table: string): Promise<string[][]> {
  return page
    .locator(`table[aria-label="${table}"] tbody tr`)
    .evaluateAll((rows) =>
      rows.map((row) =>
        [...row.children].map((cell) =>
          (cell.querySelector(".share > span") ?? cell).textContent.trim(),
        ),
      ),
    );
}

export const card = (page: Page, name: string) =>
  page.getByRole("group", { name }).locator("strong").innerText();

export const figure = (text: string) => parseFloat(text.replaceAll(",", ""));

export const params = (page: Page) => new URLSearchParams(new URL(page.url()).hash.slice(1));

/** How many of a canvas's pixels have a colour, or without one, are painted at all. */
export function pixels(canvas: Locator, colour = ""): Promise<number> {
  return canvas.evaluate((element: HTMLCanvasElement, colour) => {
    const data =
      element.getContext("2d")?.getImageData(0, 0, element.width, element.height).data ?? [];
    const wanted = colour.match(/\w\w/g)?.map((hex) => parseInt(hex, 16)) ?? [];
    let count = 0;
    for (let at = 0; at < data.length; at += 4) {
      // A colour that is drawn faintly comes back a little off.
      if (data[at + 3] > 0 && wanted.every((value, part) => Math.abs(data[at + part] - value) < 4))
        count++;
    }
    return count;
  }, colour);
}

/** The cells of the source view's selected line, which must be in view. */
export async function currentLine(page: Page): Promise<string[]> {
  await settled(page);
  return page.locator('.listing [aria-current="true"]').evaluate((row) => {
    const { left, top, height } = row.getBoundingClientRect();
    const seen = row.contains(document.elementFromPoint(left + 5, top + height / 2));
    if (!seen) throw new Error("the selected line is out of view");
    return [...row.children].map((cell) => cell.textContent);
  });
}

/** The names of frames and types that hold a text. Each is drawn in parts, which shrink by turns. */
export const named = (within: Page | Locator, text: string) =>
  within.locator(".name", { hasText: text });
