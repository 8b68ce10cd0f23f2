// Figures per line of source. Recursion counts once.
import type { Embedded, LineRow, Lines, Page, Selection as Wanted } from "../wire";
import { entry, isForeign } from "./labels";
import { compare, paged } from "./paging";
import { Selection } from "./selection";

class Tally {
  own = 0;
  innermost = 0;
  total = 0;
  /** The last stack that the total counts. */
  private counted = -1;

  count(leaf: number, at: number, isInnermost: boolean, value: number): void {
    if (at === leaf) this.own += value;
    if (isInnermost) this.innermost += value;
    if (this.counted !== leaf) this.total += value;
    this.counted = leaf;
  }
}

const hottestFirst = (a: Tally | LineRow, b: Tally | LineRow) =>
  Math.max(b.innermost, b.own) - Math.max(a.innermost, a.own) || b.total - a.total;

const ranked = <K>(tallies: Map<K, Tally>) =>
  [...tallies].sort(([keyA, a], [keyB, b]) => hottestFirst(a, b) || compare(keyA, keyB));

export function lines(
  data: Embedded,
  { filter, metric, type_name }: Wanted,
  method: number | null,
  onlyFile: number | null,
  page: Page,
): Lines {
  const sums = new Map<number, number>();
  if (metric !== "call_time") {
    new Selection(data, filter, type_name).weigh(metric, ({ stack, value }) =>
      sums.set(stack, (sums.get(stack) ?? 0) + value),
    );
  }

  const fresh = (file: number, line: number) => {
    const [frames, tiers] = [new Map<number, Tally>(), new Map<string, Tally>()];
    return { file, line, whole: new Tally(), frames, tiers };
  };
  const found = new Map<string, ReturnType<typeof fresh>>();
  let [total, located] = [0, 0];
  for (const [leaf, value] of sums) {
    let seen = 0;
    for (let at = leaf; at !== 0; at = data.stacks[at][0]) {
      const [, frame, , location] = data.stacks[at];
      if (location === null) continue;
      const [file, line, tier] = data.locations[location];
      const hasSource = data.known_files[file] || !isForeign(data.frames[frame]);
      if (hasSource) seen++;
      if ((method ?? frame + 1) !== frame + 1 || (onlyFile ?? file) !== file) continue;
      const { whole, frames, tiers } = entry(found, `${file} ${line}`, () => fresh(file, line));
      const tallies = [whole, entry(frames, frame, () => new Tally())];
      if (tier !== null) tallies.push(entry(tiers, data.texts[tier], () => new Tally()));
      for (const tally of tallies) tally.count(leaf, at, hasSource && seen === 1, value);
    }
    total += value;
    if (seen > 0) located += value;
  }

  const rows = [...found.values()].map(({ file, line, whole, frames, tiers }): LineRow => {
    const { own, innermost, total } = whole;
    const label = data.frames[ranked(frames)[0][0]];
    const totals = ranked(tiers).map(([tier, tally]): [string, number] => [tier, tally.total]);
    return { file, line, label, own, innermost, total, tiers: totals };
  });
  rows.sort((a, b) => hottestFirst(a, b) || a.file - b.file || a.line - b.line);
  if (method !== null) rows.sort((a, b) => b.total - a.total);
  const files = new Map<number, Lines["files"][number]>();
  for (const { file, line, innermost } of rows)
    entry(files, file, (): Lines["files"][number] => [file, line, 0])[2] += innermost;

  const hottest = rows.find((row) => row.label.category === "own") ?? rows.at(0);
  const text = (row: LineRow) => `${data.overview.files[row.file]}:${row.line} ${row.label.name}`;
  return {
    ...paged(rows, page, text),
    total,
    located,
    method: method ? (data.frames.at(method - 1) ?? null) : null,
    hottest: hottest ? [hottest.file, hottest.line] : null,
    files: [...files.values()].sort((a, b) => b[2] - a[2] || a[0] - b[0]),
  };
}
