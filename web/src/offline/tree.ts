// A call tree as an array in depth-first order, siblings heaviest first.
import type { Embedded, Selection as Wanted } from "../wire";
import { entry, FIRST_TYPE, isForeign, labelOf, NO_STACK, ROOT } from "./labels";
import { Selection } from "./selection";

export interface Node {
  label: number;
  parent: Node | null;
  children: Map<number, Node>;
  own: number;
  total: number;
  /** Its place in the array, and the place after its last descendant. */
  at: number;
  end: number;
}

export const heaviestFirst = (a: Pick<Node, "total" | "label">, b: Pick<Node, "total" | "label">) =>
  b.total - a.total || a.label - b.label;

export function buildTree(data: Embedded, { filter, metric, own_code, type_name }: Wanted): Node[] {
  const made: Node[] = [];
  const make = (parent: Node | null, label: number) => {
    made.push({ label, parent, children: new Map(), own: 0, total: 0, at: 0, end: 1 });
    return made[made.length - 1];
  };
  const child = (parent: Node, label: number) =>
    entry(parent.children, label, () => make(parent, label));
  const folds = (label: number) =>
    own_code && metric !== "call_time" && isForeign(labelOf(data, label));

  const root = make(null, ROOT);
  const placed = new Map([[0, root]]);
  const place = (stack: number) => {
    const unplaced = [];
    let node;
    for (let at = stack; !(node = placed.get(at)); at = data.stacks[at][0]) unplaced.push(at);
    for (const at of unplaced.reverse()) {
      const label = data.frames[data.stacks[at][1]].id;
      if (!(folds(label) && folds(node.label))) node = child(node, label);
      placed.set(at, node);
    }
    return node === root ? child(root, NO_STACK) : node;
  };
  new Selection(data, filter, type_name).weigh(metric, ({ stack, type, value }) => {
    (type < 0 ? place(stack) : child(place(stack), FIRST_TYPE + type)).own += value;
  });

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
