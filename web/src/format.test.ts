import { expect, test } from "vitest";
import { baseName, commandLine, formats, matcher, percent, splitName } from "./format";
import { DEFAULTS } from "./state/settings";

test("a command and a path from Windows are written as there", () => {
  const words = ["C:\\My Apps\\", "bin\\a.dll", 'say "hi"'];
  expect(commandLine(words, true)).toBe(String.raw`"C:\My Apps\\" bin\a.dll "say \"hi\""`);
  expect(baseName(words[1])).toBe("a.dll");
});

test("automatic units keep three digits, also where rounding carries", () => {
  const { time, bytes } = formats(DEFAULTS);
  expect([0, 0.25, 7, 999.7, 12_345, 99_970, 4e9].map(time).join("|")).toBe(
    "0|250 ns|7 µs|1.00 ms|12.3 ms|100 ms|4,000 s",
  );
  expect([24.4, 1000, 999_900].map(bytes).join("|")).toBe("24 B|1.00 kB|1.00 MB");
});

test("a chosen unit is kept however small or large the figure", () => {
  const { time, bytes, moment } = formats({ timeUnit: "ms", sizeUnit: "B" });
  expect([time(12), time(5e6), bytes(2e6), moment(1500, 100)]).toEqual([
    "0.0120 ms",
    "5,000 ms",
    "2,000,000 B",
    "1.5 ms",
  ]);
  expect(formats({ timeUnit: "auto", sizeUnit: "binary" }).bytes(1 << 20)).toBe("1.00 MiB");
});

test("a tiny share is not shown as none", () => {
  expect([percent(1, 1e6), percent(0, 0), percent(1, 3)]).toEqual(["<0.1%", "0.0%", "33.3%"]);
});

test.each([
  ["Shop.Cart<A.B>.Line.Add<double>(int, C.D)", "Shop.Cart<A.B>.|Line.Add<double>|(int, C.D)"],
  ["Shop.Cart..ctor(int)", "Shop.|Cart..ctor|(int)"],
  ["std::vec::Vec<T>::push", "std::vec::|Vec<T>::push|"],
  ["libfoo.so.6+0x1a2b", "|libfoo.so.6+0x1a2b|"],
])("%s splits round its type and method", (name, parts) => {
  expect(splitName(name).join("|")).toBe(parts);
});

test("a search ignores case, and only * is special", () => {
  const names = ["Cart.Add(int)", "AddCart", "int[]"];
  expect(names.filter(matcher(" cart*ADD "))).toEqual(["Cart.Add(int)"]);
  expect(names.filter(matcher("t["))).toEqual(["int[]"]);
});

test("a command can be pasted into a shell", () => {
  expect(commandLine(["./a", "b c", "it's", "", "$x"])).toBe(`./a 'b c' 'it'\\''s' '' '$x'`);
});
