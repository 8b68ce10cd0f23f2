// Where answers come from: the local server, or the engine inside an exported file.
import type * as wire from "../wire";

export interface Answers {
  overview: wire.Overview;
  activity: wire.Activity;
  tree: wire.Tree;
  methods: wire.Methods;
  neighbours: wire.Neighbours;
  types: wire.Types;
  exceptions: wire.Exceptions;
  throws: wire.Throws;
  collections: wire.Collections;
  collection: wire.CollectionDetail | null;
  categories: [wire.Category, number][];
  threads: [id: number, cpuUs: number][];
  compilations: wire.Compilations;
  locks: wire.Locks;
  changes: wire.Changes;
  lanes: wire.Lanes;
  memory: wire.Memory;
  chart: wire.Chart;
  lines: wire.Lines;
  source: wire.SourceText;
  heap: wire.Heap;
  paths: wire.RootPaths;
  heap_changes: wire.HeapChanges;
  findings: wire.Findings;
  endpoints: wire.Endpoints;
  requests: wire.Requests;
  request: wire.RequestDetail;
  holders: wire.Holders;
}

export type Kind = wire.Query["kind"];
export type QueryOf<K extends Kind> = Extract<wire.Query, { kind: K }>;

export interface Backend {
  /** Whether there is a start page, from which `file` is chosen. */
  hasStartPage: boolean;
  /** Whether it serves one folder. */
  hasFolder: boolean;
  /** Whether the start page runs its commands on Windows. */
  onWindows: boolean;
  maxRateHz?: number;
  ask<K extends Kind>(
    file: string,
    span: [number, number] | null,
    query: QueryOf<K>,
  ): Promise<Answers[K]>;
  storedSettings: string | null;
  storeSettings(changes: object): Promise<void>;
}

export const messageOf = (error: unknown) =>
  error instanceof Error ? error.message : String(error);
