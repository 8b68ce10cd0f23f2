import { expect, test } from "vitest";
import { formatRoute, parseRoute, type Route } from "./route";
import { DEFAULTS, parseSettings } from "./settings";

test("a route survives the URL", () => {
  const route: Route = {
    type: "Shop.Order",
    folder: true,
    span: { from: 1_800_000_000_000_000, to: 1_800_000_060_000_000 },
    file: "/a b/#1&.flare",
    tab: "flame",
    range: { from: 0, to: 25 },
    threads: [0, 1, 2, 7],
    endpoint: "GET /order/{id}",
    request: 7,
    metric: "alloc",
    ownCode: true,
    plumbing: false,
    method: 12,
    inverted: true,
    zoom: [4, 999_999_999],
    search: "List<int>+%",
    sort: "-own",
    view: "tree",
    selected: "商店",
    groupBy: "type",
    idle: true,
    rows: 400,
    branches: [7, -4_000_000_000],
    branch: 7,
    left: { gc: "search=a%26b&sort=-pid" },
  };
  expect(formatRoute(route)).toContain("threads=0-2.7");
  expect(parseRoute(formatRoute(route))).toEqual(route);
  expect(parseRoute(formatRoute({ ...route, threads: [] })).threads).toEqual([]);
});

test("task plumbing is folded, but for a URL that may lead through it", () => {
  const shown = ["#tab=flame", "#zoom=1.2", "#tab=methods&selected=3", "#tasks=shown"];
  expect(shown.map((url) => parseRoute(url).plumbing)).toEqual([false, true, true, true]);
});

test("what makes no sense in a URL is ignored", () => {
  expect(parseRoute("#range=9-3&metric=constructor&zoom=1..x")).toEqual(parseRoute(""));
});

test("settings keep what is valid, and only that", () => {
  const stored = JSON.stringify({
    theme: "dark",
    timeUnit: "days",
    longPauseMs: -1,
    longWaitMs: 5,
    other: 1,
  });
  expect(parseSettings(stored)).toEqual({ ...DEFAULTS, theme: "dark", longWaitMs: 5 });
  for (const broken of [null, "{", "null", "7"]) expect(parseSettings(broken)).toEqual(DEFAULTS);
});
