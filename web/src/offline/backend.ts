// Answers the page's queries inside an exported file, where there is no server.
//
// Each module here has a twin in crates/viewer/src/query or crates/analysis, where the rules are
// explained. e2e/export.test.ts holds the two sides to the same answers.
import type { Answers, Backend, Kind, QueryOf } from "../backend/backend";
import type { Embedded, Selection as Wanted } from "../wire";
import { activity } from "./activity";
import { sampledChart, tracedChart } from "./chart";
import { collections, compilations, exceptions, locks, throws, types } from "./events";
import { visible } from "./flame";
import { lanes } from "./lanes";
import { lines } from "./lines";
import { methods, neighbours } from "./methods";
import { paged } from "./paging";
import { Selection } from "./selection";
import { buildTree, type Node } from "./tree";

const SETTINGS_KEY = "flarewalk.settings";

export async function openEmbedded(base64: string): Promise<Backend> {
  const binary = atob(base64);
  const packed = new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
  const json = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const answers = answersFrom((await new Response(json).json()) as Embedded);
  return {
    hasStartPage: false,
    onWindows: false,
    ask: <K extends Kind>(_file: string, query: QueryOf<K>) =>
      Promise.resolve(answers[query.kind](query)),
    storedSettings: storage()?.getItem(SETTINGS_KEY) ?? null,
    storeSettings: (settings) => Promise.resolve(storage()?.setItem(SETTINGS_KEY, settings)),
  };
}

/** Sites that show attachments in a sandbox forbid even a look at the storage. */
function storage(): Storage | null {
  try {
    return localStorage;
  } catch {
    return null;
  }
}

export function answersFrom(data: Embedded): { [K in Kind]: (query: QueryOf<K>) => Answers[K] } {
  let last: { key: string; tree: Node[] } | undefined;
  const treeOf = (wanted: Wanted) => {
    const key = JSON.stringify(wanted);
    if (last?.key !== key) last = { key, tree: buildTree(data, wanted) };
    return last.tree;
  };
  const select = ({ filter }: Pick<Wanted, "filter">, type: string | null = null) =>
    new Selection(data, filter, type);
  const noBaseline = () => {
    throw new Error("An exported file has no baseline.");
  };
  return {
    overview: () => data.overview,
    activity: (q) => activity(select(q), q.buckets),
    tree: (q) => visible(data, treeOf(q.selection), q.view),
    methods: (q) => methods(data, treeOf(q.selection), q.page, q.min_share),
    neighbours: (q) => neighbours(data, treeOf(q.selection), q.label),
    types: (q) => types(select(q), q.page),
    exceptions: (q) => exceptions(select(q), q.page),
    throws: (q) => throws(select(q, q.type_name), q.buckets),
    collections: (q) => collections(select(q), q.page),
    compilations: (q) => compilations(select(q), q.page),
    locks: (q) => locks(select(q), q.handles, q.page),
    changes: noBaseline,
    heap_changes: noBaseline,
    lanes: (q) => lanes(select(q), q.buckets),
    chart: (q) =>
      q.exact
        ? tracedChart(select(q), q.thread, q.buckets)
        : sampledChart(select(q), q.thread, q.own_code, q.fold_tasks, q.buckets),
    lines: (q) => lines(data, q.selection, q.label, q.file, q.page),
    source: (q) => data.sources[q.file],
    heap: (q) => {
      const { heap } = data.snapshots[q.snapshot];
      return { ...heap, ...paged(heap.rows, q.page, (row) => row.name) };
    },
    paths: (q) => {
      const { heap, paths } = data.snapshots[q.snapshot];
      return paths.find((_, at) => heap.rows[at].id === q.type_id) ?? { paths: null, more: false };
    },
    findings: () => data.findings,
  };
}
