// The part of a call tree that is wide enough to see.
import { matcher } from "../format";
import { prevailing } from "../marks";
import type { Embedded, Tree, TreeView } from "../wire";
import { entry, labelOf, LabelTable, ROOT } from "./labels";
import { heaviestFirst, type Node } from "./tree";

const DETAIL = 2500;
const MAX_NODES = 150_000;

interface Branch {
  label: number;
  total: number;
  inlined: number;
  awaiting: number;
  members: [Node, number][];
}

export function visible(data: Embedded, nodes: Node[], view: TreeView): Tree {
  for (let detail = DETAIL; ; detail >>= 1) {
    const tree = open(data, nodes, view, detail);
    if (tree) return { ...tree, matched: matched(data, nodes, view.search) };
  }
}

function open(data: Embedded, nodes: Node[], view: TreeView, detail: number): Tree | null {
  const [root] = nodes;
  const floor = Math.floor(root.total * view.min_share);
  const members = (view.inverted ? nodes.filter((node) => node.own > 0) : [root]).map(
    (node): [Node, number] => [node, node.own],
  );
  const table = new LabelTable();
  const out: Tree = {
    labels: table.labels,
    label: [],
    depth: [],
    start: [],
    total: [],
    own: [],
    inlined: [],
    awaiting: [],
    matched: 0,
  };
  const branch: Branch = { label: ROOT, total: root.total, inlined: 0, awaiting: 0, members };
  const pending = [{ branch, depth: 0, start: 0, least: 0, zooms: [...view.zooms, []] }];

  for (let next; (next = pending.pop());) {
    const { branch, depth } = next;
    let { start, least } = next;
    if (out.label.length === MAX_NODES && detail > 1) return null;
    if (next.zooms.some((zoom) => zoom.length === depth)) {
      least = Math.max(Math.floor(branch.total / detail), floor, 1);
    }
    out.label.push(table.place(labelOf(data, branch.label)));
    out.depth.push(depth);
    out.start.push(start);
    out.total.push(branch.total);
    out.inlined.push(branch.inlined);
    out.awaiting.push(branch.awaiting);

    const kept = [];
    for (const child of (view.inverted ? callers(branch) : callees(branch)).sort(heaviestFirst)) {
      const zooms = next.zooms.filter((zoom) => zoom[depth] === child.label);
      if (child.total >= least || zooms.length > 0) {
        kept.push({ branch: child, depth: depth + 1, start, least, zooms });
      }
      start += child.total;
    }
    for (const child of kept.reverse()) pending.push(child);
    out.own.push(branch.total - (start - next.start));
  }
  return out;
}

function callees({ members: [[parent]] }: Branch): Branch[] {
  return [...parent.children.values()].map((node) => ({
    label: node.label,
    total: node.total,
    inlined: node.inlined,
    awaiting: node.awaiting,
    members: [[node, 0]],
  }));
}

function callers({ members }: Branch): Branch[] {
  const branches = new Map<number, Branch>();
  for (const [node, value] of members) {
    const { label, parent } = node;
    if (!parent) continue;
    const branch = entry(branches, label, () => ({
      label,
      total: 0,
      inlined: 0,
      awaiting: 0,
      members: [],
    }));
    branch.total += value;
    const mark = prevailing(node);
    if (mark) branch[mark] += value;
    branch.members.push([parent, value]);
  }
  return [...branches.values()];
}

function matched(data: Embedded, nodes: Node[], search: string): number {
  const matches = matcher(search);
  const known = new Map<number, boolean>();
  let sum = 0;
  for (let at = 1; at < nodes.length && search.trim();) {
    const { label, total, end } = nodes[at];
    const hit = entry(known, label, () => matches(labelOf(data, label).name));
    if (hit) sum += total;
    at = hit ? end : at + 1;
  }
  return sum;
}
