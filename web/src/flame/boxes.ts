// The geometry that flame graphs and flame charts share: rows of boxes along one axis.
import type { Range } from "../state/route";
import type { Label, Tree } from "../wire";

export const ROW = 20;

/** One box at each index of the arrays. */
export interface Boxes {
  labels: Label[];
  label: number[];
  depth: number[];
  start: number[];
  total: number[];
}

/** The boxes of each row, from left to right. */
export type Rows = number[][];

/** The boxes of one depth must come in order of their starts. */
export function rowsOf({ depth }: Boxes): Rows {
  const rows: Rows = [];
  depth.forEach((row, box) => {
    while (rows.length <= row) rows.push([]);
    rows[row].push(box);
  });
  return rows;
}

export const extent = ({ start, total }: Boxes, box: number): Range => ({
  from: start[box],
  to: start[box] + total[box],
});

/** The place in `row` of the first box that ends after `position`. */
export function firstAfter({ start, total }: Boxes, row: number[], position: number): number {
  let [low, high] = [0, row.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (start[row[middle]] + total[row[middle]] > position) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The first box at `depth` that overlaps the range. */
export function boxAt(
  boxes: Boxes,
  rows: Rows,
  depth: number,
  { from, to }: Range,
): number | undefined {
  const row = depth >= 0 ? (rows.at(depth) ?? []) : [];
  const box = row.at(firstAfter(boxes, row, from));
  return box !== undefined && boxes.start[box] < to ? box : undefined;
}

/** Where an arrow key leads from `box`, among the boxes in view. */
export function neighbour(
  boxes: Boxes,
  rows: Rows,
  view: Range,
  box: number,
  key: string,
): number | undefined {
  const depth = boxes.depth[box];
  const { from, to } = extent(boxes, box);
  // Keeps clear of the edges, which rounding may have moved.
  const inset = (Math.min(to, view.to) - Math.max(from, view.from)) * 1e-6;
  const inside = { from: Math.max(from, view.from) + inset, to: Math.min(to, view.to) - inset };
  if (key === "ArrowUp") return boxAt(boxes, rows, depth - 1, inside);
  if (key === "ArrowDown") return boxAt(boxes, rows, depth + 1, inside);
  const place = rows[depth].indexOf(box) + (key === "ArrowLeft" ? -1 : 1);
  const next = place < 0 ? undefined : rows[depth].at(place);
  if (next === undefined) return undefined;
  const found = extent(boxes, next);
  return found.to > view.from && found.from < view.to ? next : undefined;
}

/** Each node's parent. The root is its own. */
export function parentsOf({ depth }: Boxes): number[] {
  const open: number[] = [];
  return depth.map((level, node) => {
    open[level] = node;
    return open[Math.max(level - 1, 0)];
  });
}

/** The label ids that lead from the root to a node. */
export function pathTo(tree: Tree, parents: number[], node: number): number[] {
  const path = [];
  for (let at = node; at !== 0; at = parents[at]) path.push(tree.labels[tree.label[at]].id);
  return path.reverse();
}

/** The node at the end of a path, or as far along it as the tree goes. */
export function follow(tree: Tree, path: number[]): number {
  let found = 0;
  for (let at = 1; at < tree.depth.length && tree.depth[at] > tree.depth[found]; at++) {
    const depth = tree.depth[found];
    if (tree.depth[at] === depth + 1 && tree.labels[tree.label[at]].id === path[depth]) found = at;
  }
  return found;
}
