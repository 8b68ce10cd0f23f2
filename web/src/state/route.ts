// Everything that the user has chosen lives in the URL's fragment, so that a link, a reload and
// Back all restore it, in a served page and in an exported file alike.
import { useEffect, useState } from "preact/hooks";
import { METRICS } from "../metrics";
import type { Filter, GroupBy, Metric } from "../wire";

export interface Route {
  /** The recording chosen on the start page. */
  file: string;
  /** Whether that is a folder. */
  folder: boolean;
  /** The part of a folder that is open, in time since 1970. */
  span: Range | null;
  tab: string;
  range: Range | null;
  threads: number[] | null;
  endpoint: string;
  request: number | null;
  metric: Metric | null;
  ownCode: boolean;
  groupBy: GroupBy;
  /** Whether idle threads and loops count. */
  idle: boolean;
  /** Whether task plumbing is shown. */
  plumbing: boolean;
  inverted: boolean;
  /** The labels from the flame graph's root to the frame that fills its width. */
  zoom: number[];
  search: string;
  /** The column to sort by, after a `-` if descending. */
  sort: string;
  /** Which of its forms the tab shows. */
  view: string;
  /** The tab's selected row. */
  selected: string;
  /** The method whose lines the source view lists. */
  method: number | null;
  /** The type whose allocations the source view shows. */
  type: string;
  /** How many rows a table has, once more were asked for. */
  rows: number | null;
  /** The branches of the call tree that were opened, and as negative numbers those closed. */
  branches: number[];
  /** Which of the selected method's rows in the call tree is the one. */
  branch: number | null;
  /** For each tab that was left, its part of the address. */
  left: Record<string, string>;
}

export const GROUPS: Record<GroupBy, string> = {
  method: "By method",
  type: "By type",
  namespace: "By namespace",
  assembly: "By assembly",
  category: "By category",
};

export interface Range {
  from: number;
  to: number;
}

/** More threads than any recording holds; keeps a mistyped `0-99999999999` from freezing the page. */
const MAX_THREAD_ID = 5_000_000;
const LEFT = "left.";

export function parseRoute(fragment: string): Route {
  const params = new URLSearchParams(fragment.replace(/^#/, ""));
  const text = (key: string) => params.get(key) ?? "";
  const range = (key: string) => {
    const [from = 0, to = 0] = /^\d{1,16}-\d{1,16}$/.test(text(key))
      ? text(key).split("-").map(Number)
      : [];
    return from < to ? { from, to } : null;
  };
  const number = (key: string) => (/^\d{1,10}$/.test(text(key)) ? Number(text(key)) : null);
  const left = [...params].filter(([key]) => key.startsWith(LEFT));
  const route = {
    file: text("file"),
    tab: text("tab"),
    folder: params.has("folder"),
    span: range("span"),
    range: range("range"),
    threads: params.has("threads") ? parseIds(text("threads")) : null,
    endpoint: text("endpoint"),
    request: /^\d{1,16}$/.test(text("request")) ? Number(text("request")) : null,
    metric: Object.hasOwn(METRICS, text("metric")) ? (text("metric") as Metric) : null,
    ownCode: params.has("own"),
    groupBy: Object.hasOwn(GROUPS, text("group")) ? (text("group") as GroupBy) : "method",
    idle: params.has("idle"),
    inverted: params.has("inverted"),
    zoom: /^\d{1,9}(\.\d{1,9})*$/.test(text("zoom")) ? text("zoom").split(".").map(Number) : [],
    search: text("search"),
    sort: text("sort"),
    view: text("view"),
    selected: text("selected"),
    method: /^\d{1,9}$/.test(text("method")) ? Number(text("method")) : null,
    type: text("type"),
    rows: number("rows"),
    branches: (text("branches").match(/-?\d{1,10}/g) ?? []).map(Number),
    branch: number("branch"),
    left: Object.fromEntries(left.map(([key, part]) => [key.slice(LEFT.length), part])),
  };
  return { ...route, plumbing: text("tasks") ? text("tasks") === "shown" : namesFrames(route) };
}

/** Such a URL may name frames of task plumbing, so unless it says otherwise, they are shown. */
function namesFrames({ zoom, tab, selected }: Pick<Route, "zoom" | "tab" | "selected">): boolean {
  return zoom.length > 0 || (tab === "methods" && selected !== "");
}

export function formatRoute(route: Route): string {
  const entries = Object.entries({
    file: route.file,
    folder: route.folder ? "1" : "",
    span: route.span ? `${route.span.from}-${route.span.to}` : "",
    tab: route.tab,
    range: route.range ? `${route.range.from}-${route.range.to}` : "",
    threads: route.threads ? formatIds(route.threads) || "none" : "",
    endpoint: route.endpoint,
    request: String(route.request ?? ""),
    metric: route.metric ?? "",
    own: route.ownCode ? "1" : "",
    group: route.groupBy === "method" ? "" : route.groupBy,
    idle: route.idle ? "1" : "",
    tasks: route.plumbing ? "shown" : namesFrames(route) ? "folded" : "",
    inverted: route.inverted ? "1" : "",
    zoom: route.zoom.join("."),
    search: route.search,
    sort: route.sort,
    view: route.view,
    selected: route.selected,
    method: String(route.method ?? ""),
    type: route.type,
    rows: String(route.rows ?? ""),
    branches: route.branches.join("."),
    branch: String(route.branch ?? ""),
    ...Object.fromEntries(Object.entries(route.left).map(([tab, part]) => [LEFT + tab, part])),
  });
  return `#${new URLSearchParams(entries.filter(([, value]) => value)).toString()}`;
}

/** `0-2.7` is 0, 1, 2 and 7. */
function parseIds(text: string): number[] {
  return text.split(".").flatMap((run) => {
    if (!/^\d+(-\d+)?$/.test(run)) return [];
    const [first, last = first] = run.split("-").map(Number);
    const length = Math.min(last, MAX_THREAD_ID) - first + 1;
    return Array.from({ length }, (_, offset) => first + offset);
  });
}

function formatIds(ids: number[]): string {
  const runs: [number, number][] = [];
  for (const id of ids.toSorted((a, b) => a - b)) {
    const run = runs.at(-1);
    if (run?.[1] === id - 1) run[1] = id;
    else runs.push([id, id]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(".");
}

export function filterOf({ range, threads, endpoint, request }: Route): Filter {
  return {
    from_us: range?.from ?? null,
    to_us: range?.to ?? null,
    threads,
    endpoint: endpoint || null,
    request,
  };
}

export const UNFILTERED = { range: null, threads: null, endpoint: "", request: null };

/** What belongs to one tab. */
function tabPart(route: Route) {
  const { inverted, zoom, search, sort, view, selected, method, type } = route;
  const { rows, branches, branch } = route;
  return { inverted, zoom, search, sort, view, selected, method, type, rows, branches, branch };
}

/** The change that opens a tab afresh. The filters stay. */
export function toTab(tab: string, rest: Partial<Route> = {}): Partial<Route> {
  return { tab, ...tabPart(parseRoute("")), ...rest };
}

/** The change that opens a tab as it was left. */
export function backToTab(tab: string, part = ""): Partial<Route> {
  return toTab(tab, tabPart(parseRoute(part)));
}

/** The address after a change. A tab that is left keeps its part in it, while the recording stays. */
export function address(route: Route, change: Partial<Route>): string {
  const next = { ...route, ...change };
  if (next.file !== route.file || next.span?.from !== route.span?.from) next.left = {};
  else if (next.tab !== route.tab) {
    const part = formatRoute({ ...parseRoute(""), ...tabPart(route) });
    next.left = {
      ...route.left,
      [route.tab]: part.replace(/^#(tasks=folded&)?/, ""),
      [next.tab]: "",
    };
  }
  return formatRoute(next);
}

const CHANGED = "flarewalk:route";
/** Changes of one gesture that come closer together than this are one step for Back. */
const GESTURE_MS = 1000;
let last = { gesture: "", time: 0 };

/** Goes to the current route with `change` applied. Name the `gesture` for keystrokes and wheels. */
export function go(change: Partial<Route>, gesture = ""): void {
  const fragment = address(parseRoute(location.hash), change);
  if (fragment === (location.hash || "#")) return;
  const time = performance.now();
  const continues = gesture !== "" && gesture === last.gesture && time - last.time < GESTURE_MS;
  last = { gesture, time };
  history[continues ? "replaceState" : "pushState"](null, "", fragment);
  dispatchEvent(new Event(CHANGED));
}

/** Like `go`, for what follows from the last step and is none of its own. */
export function amend(change: Partial<Route>): void {
  history.replaceState(null, "", address(parseRoute(location.hash), change));
  dispatchEvent(new Event(CHANGED));
}

export function useRoute(): Route {
  const [route, setRoute] = useState(() => parseRoute(location.hash));
  useEffect(() => {
    const update = (event: Event) => {
      if (event.type !== CHANGED) last = { gesture: "", time: 0 };
      setRoute(parseRoute(location.hash));
    };
    const events = [CHANGED, "popstate"];
    events.forEach((name) => addEventListener(name, update));
    return () => events.forEach((name) => removeEventListener(name, update));
  }, []);
  return route;
}
