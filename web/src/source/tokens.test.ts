import { expect, test } from "vitest";
import { splitLines, tokenize } from "./tokens";

test("colouring keeps every character, and a comment may span lines", () => {
  const lines = ['if (a2 > 1.5) s = "// \\" <b>"; /* if', "", `it's */ return 'x';`, '"open'];
  const rows = tokenize(lines);
  expect(rows.map((row) => row.map(([text]) => text).join(""))).toEqual(lines);
  expect(rows.flat().filter(([, kind]) => kind)).toEqual([
    ["if", "keyword"],
    ["1.5", "number"],
    ['"// \\" <b>"', "string"],
    ["/* if", "comment"],
    ["it's */", "comment"],
    ["return", "keyword"],
    ["'x'", "string"],
  ]);
});

test("lines break where the file's compiler breaks them", () => {
  expect(splitLines("a\r\nb\u2028c\rd\n", "A.cs")).toEqual(["a", "b", "c", "d"]);
  expect(splitLines("a\r\nb\u2028c\n\n", "a.c")).toEqual(["a", "b\u2028c", ""]);
});
