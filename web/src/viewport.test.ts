import { expect, test } from "vitest";
import { afterKey, fit, pan, ticks, zoom } from "./viewport";

const whole = { from: 0, to: 1_000_000 };

test("no run of zooms and pans leaves the recording or empties the range", () => {
  let range = whole;
  for (let step = 0, seed = 1; step < 5000; step++) {
    const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
    range =
      step % 2
        ? zoom(range, 4 ** (random() * 4 - 2), random(), whole)
        : pan(range, random() * 8 - 4, whole);
    expect(0 <= range.from && range.from < range.to && range.to <= whole.to).toBe(true);
    expect(Number.isInteger(range.from) && Number.isInteger(range.to)).toBe(true);
  }
});

test("a zoom keeps its anchor, and a pan its span", () => {
  expect(zoom({ from: 1000, to: 2000 }, 0.5, 0.2, whole)).toEqual({ from: 1100, to: 1600 });
  expect(pan({ from: 100, to: 1100 }, -1, whole)).toEqual({ from: 0, to: 1000 });
  expect(fit(-5, 50, { from: 0, to: 1 })).toEqual({ from: 0, to: 1 });
  expect(afterKey("ArrowLeft", true, { from: 100, to: 1100 }, whole)).toEqual({
    from: 100,
    to: 900,
  });
});

test("ticks are round, and few enough", () => {
  expect(ticks({ from: 130, to: 1000 }, 5)).toEqual({ step: 200, times: [200, 400, 600, 800] });
});
