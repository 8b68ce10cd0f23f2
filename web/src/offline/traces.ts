// Single stacks, with or without task plumbing.
import type { Embedded, Site, Trace } from "../wire";

type Stacks = Embedded["stacks"];

const MAX_FRAMES = 200;

const foldedTables = new WeakMap<Embedded, Stacks>();

export function stacksOf(data: Embedded, foldTasks: boolean): Stacks {
  let table = foldTasks ? foldedTables.get(data) : data.stacks;
  if (!table) {
    foldedTables.set(data, (table = [...data.stacks]));
    for (const [id, parent, mark] of data.folded)
      table[id] = [parent, table[id][1], mark, table[id][3]];
  }
  return table;
}

/** The ids of a stack's entries, leaf first. */
export function walk(stacks: Stacks, leaf: number): number[] {
  const ids = [];
  for (let at = leaf; at !== 0; at = stacks[at][0]) ids.push(at);
  return ids;
}

/** The trace of the commonest of some stacks that have the same frames. */
export function traceOf(data: Embedded, stacks: number[]): Trace {
  const counts = new Map<number, number>();
  for (const stack of stacks) counts.set(stack, (counts.get(stack) ?? 0) + 1);
  const [[leaf]] = [...counts].sort((a, b) => b[1] - a[1] || a[0] - b[0]);

  const folded = stacksOf(data, true);
  const [all, kept] = [walk(data.stacks, leaf), new Set(walk(folded, leaf))];
  const shown = all.slice(0, MAX_FRAMES);
  const site = (id: number): Site => {
    const [, , mark, location] = data.stacks[id];
    return {
      place: location === null ? null : [data.locations[location][0], data.locations[location][1]],
      mark,
      plumbing: !kept.has(id),
      folded_mark: kept.has(id) ? folded[id][2] : null,
    };
  };
  return {
    frames: shown.map((id) => data.frames[data.stacks[id][1]]),
    sites: shown.map(site),
    depth: all.length,
  };
}
