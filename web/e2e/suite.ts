// What a file of tests shares: a sandbox and a browser. A test fails if its page logs an error,
// opens a dialog, or asks for anything but its own address.
import type { Browser, BrowserContextOptions, Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { launch, settled, VIEWPORT } from "./browser";
import { Sandbox } from "./programs";

export function suite() {
  const sandbox = new Sandbox();
  let browser: Browser;
  let problems: string[] = [];

  beforeAll(async () => {
    browser = await launch();
  });
  afterEach(async () => {
    const seen = problems;
    for (const context of browser.contexts()) await context.close();
    problems = [];
    expect(seen).toEqual([]);
  });
  afterAll(async () => {
    await browser.close();
    await sandbox.dispose();
  });

  async function open(url: string, options: BrowserContextOptions = {}): Promise<Page> {
    const page = await browser.newPage({ viewport: VIEWPORT, reducedMotion: "reduce", ...options });
    const home = url.startsWith("file:") ? url.split("#")[0] : new URL(url).origin;
    page.on("pageerror", (error) => problems.push(error.stack ?? error.message));
    page.on("dialog", (dialog) => problems.push(`a dialog said ${dialog.message()}`));
    page.on("request", (request) => request.url().startsWith(home) || problems.push(request.url()));
    page.on("console", (message) => {
      // Bad input is answered with status 400, which the page explains.
      if (message.type() === "error" && !message.text().includes("status of 400"))
        problems.push(message.text());
    });
    await page.goto(url);
    await settled(page);
    return page;
  }
  return { sandbox, open };
}
