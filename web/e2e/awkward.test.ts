// A made-up recording: its names are markup, a stack has 20,000 frames, and its source files are
// from elsewhere. crates/viewer/tests/awkward.rs writes it.
import { mkdirSync, writeFileSync } from "node:fs";
import { fileURLToPath, pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { cells, currentLine, openTab } from "./browser";
import { suite } from "./suite";

const { sandbox, open } = suite();
const FILE = fileURLToPath(new URL("fixtures/awkward.flare", import.meta.url));
const MARKUP = `</script><img src=x onerror="alert(1)"><!--\u001b[31m&;\n=工 7`;
const CART = "class Cart {\n  void Add() {}\n}\n";

test("findings, source and heap show it as text, served and exported", async () => {
  sandbox.run("export", FILE, "--format", "html", "-o", "page.html");
  for (const url of [await sandbox.view(FILE), pathToFileURL(sandbox.path("page.html")).href]) {
    const page = await open(url);
    const finding = page.getByRole("article").first();
    await finding.getByRole("button", { name: "Stack" }).click();
    const frames = await finding.getByRole("listitem").allTextContents();
    expect(frames[0]).toContain(`method ${MARKUP}inlined`);
    expect(frames.at(-1)).toBe("and 19,801 outer frames");

    await finding
      .getByRole("link", { name: /:8000$/ })
      .first()
      .click();
    const [, , total, tier, line, text] = await currentLine(page);
    expect([total, tier, line]).toEqual(["100.0%", `tier ${MARKUP}`, "8000"]);
    expect(text).toBe(MARKUP.replace("\n", ""));
    await page.goto(`${url}#tab=source&selected=0:2`);
    // The line is on one stack 19,999 times.
    expect((await currentLine(page)).slice(0, 3)).toEqual(["", "", "60.0%"]);

    await openTab(page, "Heap");
    expect(await page.getByLabel("Notes").textContent()).toContain(`because reason ${MARKUP}`);
    expect(await cells(page, "Heap types")).toEqual([
      ["Link", "20,000", "1.00 MB", "2.00 MB"],
      [`type ${MARKUP}`, "1", "1.00 MB", "1.00 MB"],
    ]);
    expect(await page.locator(".root").textContent()).toBe(`static field ${MARKUP}`);
    expect(await page.locator("img").count()).toBe(0);
  }
});

test("a file on disk is shown only once it is proved to be the one that was compiled", async () => {
  writeFileSync(sandbox.path("private.txt"), "not for the page");
  for (const [folder, text] of Object.entries({ old: CART, edited: `// new\n${CART}` })) {
    mkdirSync(sandbox.path(`${folder}/Shop`), { recursive: true });
    writeFileSync(sandbox.path(`${folder}/Shop/Cart.cs`), text.replaceAll("\n", "\r\n"));
  }
  const url = await sandbox.view(FILE, "--source", "edited");
  const page = await open(`${url}#tab=source&selected=1:2`);
  const note = page.getByRole("note");
  expect(await note.innerText()).toMatch(/edited.Shop.Cart\.cs differs from the file that was/);
  expect((await currentLine(page))[2]).toBe("30.0%");

  const look = async (folder: string) => {
    await page.getByLabel("Folder of a checkout").fill(folder);
    await page.getByRole("button", { name: "Look there" }).click();
  };
  await look("nowhere");
  expect(await note.getByRole("alert").innerText()).toContain("cannot open nowhere");
  await look("old");
  await note.waitFor({ state: "detached" });
  expect((await currentLine(page))[5]).toBe("  void Add() {}");

  const ask = async (query: object) => {
    const headers = { "Content-Type": "application/json" };
    const body = JSON.stringify({ file: "private.txt", query: { kind: "source", ...query } });
    const response = await fetch(`${url}api/query`, { method: "POST", headers, body });
    const text = await response.text();
    expect(text).not.toContain("not for the page");
    return `${response.status} ${text}`;
  };
  expect(await ask({ file: 2 })).toMatch(/^200 .*no checksum/);
  expect(await ask({ file: 3 })).toBe("400 there is no such file");
  expect(await ask({ file: "private.txt" })).toMatch(/^422/);
  expect(await ask({ file: 1, path: "private.txt" })).toContain("void Add");
});
