// A call tree as an array in depth-first order, siblings heaviest first.
import type { Embedded, Mark, Selection as Wanted } from "../wire";
import { entry, FIRST_TYPE, isForeign, labelOf, NO_STACK, ROOT } from "./labels";
import { Selection } from "./selection";
import { stacksOf } from "./traces";

export interface Node {
  label: number;
  parent: Node | null;
  children: Map<number, Node>;
  own: number;
  total: number;
  /** The parts of the total in which the frame had each mark. */
  inlined: number;
  awaiting: number;
  /** Its place in the array, and the place after its last descendant. */
  at: number;
  end: number;
}

export const heaviestFirst = (a: Pick<Node, "total" | "label">, b: Pick<Node, "total" | "label">) =>
  b.total - a.total || a.label - b.label;

export function buildTree(data: Embedded, wanted: Wanted): Node[] {
  const { filter, metric, own_code, type_name } = wanted;
  const sampled = metric !== "call_time";
  const stacks = stacksOf(data, wanted.fold_tasks && sampled);
  const made: Node[] = [];
  const make = (parent: Node | null, label: number) => {
    made.push({
      label,
      parent,
      children: new Map(),
      own: 0,
      total: 0,
      inlined: 0,
      awaiting: 0,
      at: 0,
      end: 1,
    });
    return made[made.length - 1];
  };
  const child = (parent: Node, label: number) =>
    entry(parent.children, label, () => make(parent, label));
  const folds = (label: number) => own_code && sampled && isForeign(labelOf(data, label));

  const root = make(null, ROOT);
  // For each stack, callers first: its node, the mark that it brings, and the value below it.
  const placed = new Map([[0, { node: root, mark: null as Mark | null, value: 0 }]]);
  const place = (stack: number, value: number) => {
    const unplaced = [];
    let last;
    for (let at = stack; !(last = placed.get(at)); at = stacks[at][0]) unplaced.push(at);
    for (const at of unplaced.reverse()) {
      const [, frame, mark] = stacks[at];
      const { node }: { node: Node } = last;
      const label = data.frames[frame].id;
      last =
        folds(label) && folds(node.label)
          ? { node, mark: null, value: 0 }
          : { node: child(node, label), mark, value: 0 };
      placed.set(at, last);
    }
    last.value += value;
    return last.node === root ? child(root, NO_STACK) : last.node;
  };
  new Selection(data, filter, type_name).weigh(metric, ({ stack, type, value }) => {
    const node = place(stack, value);
    (type < 0 ? node : child(node, FIRST_TYPE + type)).own += value;
  });
  for (const [stack, { node, mark, value }] of [...placed].reverse()) {
    const above = placed.get(stacks[stack][0]);
    if (above) above.value += value;
    if (mark && sampled) node[mark] += value;
  }

  // Until the nodes have their places, `end` counts those of a subtree.
  for (const node of made.reverse()) {
    node.total += node.own;
    if (node.parent) node.parent.total += node.total;
    if (node.parent) node.parent.end += node.end;
  }
  const nodes: Node[] = [];
  for (let pending = [root], node; (node = pending.pop());) {
    node.at = nodes.push(node) - 1;
    node.end += node.at;
    for (const next of [...node.children.values()].sort(heaviestFirst).reverse())
      pending.push(next);
  }
  return nodes;
}
