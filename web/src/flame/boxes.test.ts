import { expect, test } from "vitest";
import type { Tree } from "../wire";
import { boxAt, follow, neighbour, parentsOf, pathTo, rowsOf } from "./boxes";

// 0: all ----------
// 1: a ------  4: b
// 2: b  3: c   5: c
const tree: Tree = {
  labels: ["all", "a", "b", "c"].map((name, id) => ({ id, name, module: "", category: "own" })),
  label: [0, 1, 2, 3, 2, 3],
  depth: [0, 1, 2, 2, 1, 2],
  start: [0, 0, 0, 4, 7, 7],
  total: [10, 7, 4, 2, 3, 3],
  own: [0, 1, 4, 2, 0, 3],
  inlined: [],
  awaiting: [],
  matched: 0,
  idle: 0,
};
const rows = rowsOf(tree);

test("every node's path leads back to it, and a stale path to its last known node", () => {
  const nodes = [...tree.depth.keys()];
  expect(nodes.map((node) => follow(tree, pathTo(tree, parentsOf(tree), node)))).toEqual(nodes);
  expect([follow(tree, [2, 2]), follow(tree, [3]), follow(tree, [1, 9, 3])]).toEqual([4, 0, 1]);
});

test("a point finds its box, or the gap", () => {
  const at = (from: number) => boxAt(tree, rows, 2, { from, to: from + 0.1 });
  expect([0, 4, 6.5, 7, 10].map(at)).toEqual([2, 3, undefined, 5, undefined]);
});

test("arrows stay among the boxes in view", () => {
  const moves = (box: number, to: number) =>
    ["ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"].map((key) =>
      neighbour(tree, rows, { from: 0, to }, box, key),
    );
  expect(moves(3, 10)).toEqual([1, undefined, 2, 5]);
  expect(moves(1, 7)).toEqual([0, 2, undefined, undefined]);
});
