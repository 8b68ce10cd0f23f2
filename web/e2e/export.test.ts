// The engine in an exported file is a committed build. It must answer as the server and `report` do.
import { readFileSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { openEngine, type Ask } from "../src/backend/engine";
import { METRICS } from "../src/metrics";
import type { Filter, Metric, Query } from "../src/wire";
import { dotnet, Sandbox } from "./programs";

const sandbox = new Sandbox();
afterAll(() => sandbox.dispose());

function* queries(ask: Ask, filter: Filter): Generator<Query> {
  const page = (sort: string, descending = true, search = "") => ({
    sort,
    descending,
    search,
    limit: 50,
  });
  const fold_tasks = filter.threads === null;
  const plain = {
    filter,
    own_code: false,
    fold_tasks,
    group_by: "method",
    idle: !fold_tasks,
    type_name: null,
  } as const;
  yield { kind: "categories", filter };
  yield { kind: "threads", filter };
  yield { kind: "activity", filter, buckets: 240 };
  yield { kind: "lanes", filter, buckets: 333 };
  yield { kind: "memory", filter };
  for (const sorted of [page("name", false), page("count", true, "s*e"), page("bytes")]) {
    yield { kind: "types", filter, page: sorted };
    yield { kind: "exceptions", filter, page: sorted };
    for (const metric of ["lock", "wait"] as const)
      yield { kind: "locks", selection: { ...plain, metric }, page: sorted };
  }
  for (const sorted of [page("time_us", false), page("duration_us"), page("tier", false, "1")]) {
    yield { kind: "collections", filter, page: sorted };
    yield { kind: "compilations", filter, tier: null, assembly: null, page: sorted };
  }
  for (const { name } of ask<"exceptions">({ kind: "exceptions", filter, page: page("") }).rows) {
    yield { kind: "throws", filter, type_name: name, buckets: 100 };
  }
  for (const thread of ask<"overview">({ kind: "overview" }).threads.keys()) {
    for (const [exact, own_code] of [
      [true, false],
      [false, false],
      [false, true],
    ]) {
      yield {
        kind: "chart",
        selection: { ...plain, metric: "wall", own_code },
        thread,
        exact,
        buckets: 150,
      };
    }
  }
  for (const metric of Object.keys(METRICS) as Metric[]) {
    for (const own_code of [false, true]) {
      const selection = {
        ...plain,
        metric,
        own_code,
        group_by: own_code && metric === "wall" ? ("type" as const) : plain.group_by,
        type_name: own_code && metric === "alloc" ? "string" : null,
      };
      const methods = {
        kind: "methods",
        selection,
        page: page(own_code ? "module" : "total"),
        min_share: 0.001,
      } as const;
      yield methods;
      yield {
        kind: "neighbours",
        selection,
        label: ask<"methods">(methods).rows.at(3)?.label.id ?? 1,
      };
      const hottest = ask<"lines">({
        kind: "lines",
        selection,
        label: null,
        file: null,
        page: page(""),
      }).rows.at(0);
      const [label, file] = own_code ? [hottest?.label.id ?? 1, 0] : [null, null];
      yield {
        kind: "lines",
        selection,
        label,
        file,
        page: page("own", true, own_code ? "" : ".cs"),
      };
      for (const inverted of [false, true]) {
        const view = { inverted, zooms: [], min_share: 0, search: "system.*(", reveal: own_code };
        const { labels, label, depth } = ask<"tree">({ kind: "tree", selection, view });
        const lastRoot = labels[label[Math.max(depth.lastIndexOf(1), 0)]].id;
        yield { kind: "tree", selection, view: { ...view, zooms: [[lastRoot]] } };
      }
    }
  }
}

/** The queries that have no filter. */
function* unfiltered(ask: Ask): Generator<Query> {
  yield { kind: "findings" };
  for (const snapshot of ask<"overview">({ kind: "overview" }).snapshots.keys()) {
    const page = { sort: "objects", descending: true, search: "s", limit: 5 };
    yield { kind: "heap", snapshot, page };
    for (const { id } of ask<"heap">({ kind: "heap", snapshot, page }).rows)
      yield { kind: "paths", snapshot, type_id: id };
  }
}

/** Each side numbers its stacks in its own way. */
const figures = (answer: string): unknown =>
  JSON.parse(answer, (key, value: unknown) => (key === "stack" ? undefined : value));

const TWO = ["sh", "-c", '"$@" collections; "$@" source lines', "sh", ...dotnet("Scenarios")];

test.each([
  ["shop", ["--live", "--heap", "--calls", "Shop.Checkout.*", "--", ...dotnet("Shop", "2")]],
  ["children", ["--async", "--embed-source", "--", ...TWO]],
])("the export of %s answers every query as the server does", async (name, flags) => {
  sandbox.run("record", "-o", name, ...flags);
  sandbox.run("export", name, "--format", "html", "-o", `${name}.html`);
  const html = readFileSync(sandbox.path(`${name}.html`), "utf8");
  const elements = (kind: string) =>
    [...html.matchAll(new RegExp(`class="${kind}">([^<]*)`, "g"))].map((match) => match[1]);
  const ask = await openEngine(elements("engine")[0], elements("recording").values());
  const {
    to_us: duration_us,
    threads,
    samples,
    collections,
  } = ask<"overview">({ kind: "overview" });
  expect(samples * collections).toBeGreaterThan(0);
  const url = await sandbox.view(name);

  const [from_us, to_us] = [0.31, 0.77].map((share) => Math.round(duration_us * share));
  const filters: Filter[] = [
    { endpoint: null, request: null, from_us: null, to_us: null, threads: null },
    {
      endpoint: null,
      request: null,
      from_us,
      to_us,
      threads: [...threads.keys()].filter((id) => id % 3 !== 1),
    },
    { endpoint: null, request: null, from_us, to_us: from_us + 37, threads: null },
    {
      endpoint: null,
      request: null,
      from_us: duration_us + 5,
      to_us: duration_us + 9,
      threads: [],
    },
  ];
  const filtered = filters.flatMap((filter) => [...queries(ask, filter)]);
  for (const query of [...filtered, ...unfiltered(ask)]) {
    const body = JSON.stringify({ file: "", query });
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(`${url}api/query`, { method: "POST", headers, body });
    expect(figures(JSON.stringify(ask(query))), body).toEqual(figures(await response.text()));
  }

  const report = JSON.parse(sandbox.run("report", name, "--view", "gc", "--json")) as {
    pause_percent: number;
  };
  const activity = ask<"activity">({ kind: "activity", filter: filters[0], buckets: 9 });
  expect(activity.pause_percent).toBe(report.pause_percent);
});
