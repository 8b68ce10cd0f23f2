// An exported file answers queries in the browser. Its answers must be the server's.
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { afterAll, expect, test } from "vitest";
import { METRICS } from "../src/metrics";
import { answersFrom } from "../src/offline/backend";
import type { Embedded, Filter, Metric, Query } from "../src/wire";
import { dotnet, Sandbox } from "./programs";

const sandbox = new Sandbox();
afterAll(() => sandbox.dispose());

function* queries(data: Embedded, filter: Filter): Generator<Query> {
  const offline = answersFrom(data);
  const page = (sort: string, descending = true, search = "") => ({
    sort,
    descending,
    search,
    limit: 50,
  });
  const fold_tasks = filter.threads === null;
  yield { kind: "activity", filter, buckets: 240 };
  yield { kind: "lanes", filter, buckets: 333 };
  for (const sorted of [page("name", false), page("count", true, "s*e"), page("bytes")]) {
    yield { kind: "types", filter, page: sorted };
    yield { kind: "exceptions", filter, page: sorted };
    for (const handles of [false, true]) yield { kind: "locks", filter, handles, page: sorted };
  }
  for (const sorted of [page("time_us", false), page("duration_us"), page("tier", false, "1")]) {
    yield { kind: "collections", filter, page: sorted };
    yield { kind: "compilations", filter, page: sorted };
  }
  for (const type of new Set(data.exceptions.map(([, , , type]) => type))) {
    yield { kind: "throws", filter, type_name: data.texts[type], buckets: 100 };
  }
  for (const thread of data.overview.threads.keys()) {
    for (const [exact, own_code] of [
      [true, false],
      [false, false],
      [false, true],
    ]) {
      yield { kind: "chart", filter, thread, exact, own_code, fold_tasks, buckets: 150 };
    }
  }
  for (const metric of Object.keys(METRICS) as Metric[]) {
    for (const own_code of [false, true]) {
      const selection = {
        filter,
        metric,
        own_code,
        fold_tasks,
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
        label: offline.methods(methods).rows.at(3)?.label.id ?? 1,
      };
      const hottest = offline
        .lines({ kind: "lines", selection, label: null, file: null, page: page("") })
        .rows.at(0);
      const [label, file] = own_code ? [hottest?.label.id ?? 1, 0] : [null, null];
      yield {
        kind: "lines",
        selection,
        label,
        file,
        page: page("own", true, own_code ? "" : ".cs"),
      };
      for (const inverted of [false, true]) {
        const view = { inverted, zooms: [], min_share: 0, search: "system.*(" };
        const { labels, label, depth } = offline.tree({ kind: "tree", selection, view });
        const lastRoot = labels[label[Math.max(depth.lastIndexOf(1), 0)]].id;
        yield { kind: "tree", selection, view: { ...view, zooms: [[lastRoot]] } };
      }
    }
  }
}

/** The queries that have no filter. */
function* unfiltered({ snapshots, sources }: Embedded): Generator<Query> {
  yield { kind: "findings" };
  for (const [file, { text }] of sources.entries())
    if (text !== null) yield { kind: "source", file };
  for (const [snapshot, { heap }] of snapshots.entries()) {
    yield {
      kind: "heap",
      snapshot,
      page: { sort: "objects", descending: true, search: "s", limit: 50 },
    };
    for (const { id } of heap.rows.slice(0, 5)) yield { kind: "paths", snapshot, type_id: id };
  }
}

const TWO = ["sh", "-c", '"$@" collections; "$@" source lines', "sh", ...dotnet("Scenarios")];

test.each([
  ["shop", ["--live", "--heap", "--calls", "Shop.Checkout.*", "--", ...dotnet("Shop", "2")]],
  ["children", ["--async", "--embed-source", "--", ...TWO]],
])("the export of %s answers every query as the server does", async (name, flags) => {
  sandbox.run("record", "-o", name, ...flags);
  sandbox.run("export", name, "--format", "html", "-o", `${name}.html`);
  const packed = /id="recording">([^<]*)/.exec(readFileSync(sandbox.path(`${name}.html`), "utf8"));
  const data = JSON.parse(
    gunzipSync(Buffer.from(packed?.[1] ?? "", "base64")).toString(),
  ) as Embedded;
  expect(data.samples.length * data.collections.length * data.compilations.length).toBeGreaterThan(
    0,
  );
  expect(data.locations.length * (data.snapshots.length + data.awaits.length)).toBeGreaterThan(0);
  const offline = answersFrom(data);
  const url = await sandbox.view(name);

  const { duration_us, threads } = data.overview;
  const [from_us, to_us] = [0.31, 0.77].map((share) => Math.round(duration_us * share));
  const filters: Filter[] = [
    { from_us: null, to_us: null, threads: null },
    { from_us, to_us, threads: [...threads.keys()].filter((id) => id % 3 !== 1) },
    { from_us, to_us: from_us + 37, threads: null },
    { from_us: duration_us + 5, to_us: duration_us + 9, threads: [] },
  ];
  const filtered = filters.flatMap((filter) => [...queries(data, filter)]);
  for (const query of [...filtered, ...unfiltered(data)]) {
    const body = JSON.stringify({ file: "", query });
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(`${url}api/query`, { method: "POST", headers, body });
    const answer = (offline[query.kind] as (query: Query) => unknown)(query);
    expect(JSON.parse(JSON.stringify(answer)), body).toEqual(await response.json());
  }
});
