// The table of methods, and the callers and callees of one. Recursion counts once.
import type { Embedded, Label, MethodRow, Methods, Neighbours, Page } from "../wire";
import { entry, labelOf } from "./labels";
import { paged } from "./paging";
import type { Node } from "./tree";

const MAX_NEIGHBOURS = 500;

/** Sums the nodes under the label that `group` gives each, leaving out those that it gives none. */
function tally(data: Embedded, nodes: Node[], group: (node: Node) => number | false): MethodRow[] {
  const tallies = new Map<number, { own: number; total: number; countedTo: number }>();
  for (const node of nodes) {
    const label = group(node);
    if (!label) continue;
    const sums = entry(tallies, label, () => ({ own: 0, total: 0, countedTo: 0 }));
    sums.own += node.own;
    if (node.at >= sums.countedTo) {
      sums.total += node.total;
      sums.countedTo = node.end;
    }
  }
  return [...tallies].map(([id, { own, total }]) => ({ label: labelOf(data, id), own, total }));
}

const byTotal = (a: MethodRow, b: MethodRow) => b.total - a.total || a.label.id - b.label.id;

export function methods(data: Embedded, nodes: Node[], page: Page, minShare: number): Methods {
  const { total } = nodes[0];
  const rows = tally(data, nodes, (node) => node.label)
    .filter((row) => row.total >= Math.floor(total * minShare))
    .sort((a, b) => b.own - a.own || byTotal(a, b));
  return { ...paged(rows, page, (row) => row.label.name), total };
}

export function neighbours(data: Embedded, nodes: Node[], id: number): Neighbours {
  const list = (group: (node: Node) => number | false) =>
    tally(data, nodes, group)
      .sort(byTotal)
      .slice(0, MAX_NEIGHBOURS)
      .map((row): [Label, number] => [row.label, row.total]);
  const method = tally(data, nodes, (node) => node.label === id && id).at(0) ?? null;
  return {
    method,
    callers: list((node) => node.label === id && (node.parent?.label ?? false)),
    callees: list((node) => method !== null && node.parent?.label === id && node.label),
  };
}
