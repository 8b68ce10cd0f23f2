// The call tree as rows that open and close. It starts open along its heaviest path.
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { Name, Share } from "../components/blocks";
import { Table } from "../components/Table";
import { parentsOf, pathTo } from "../flame/boxes";
import { useGraph } from "../flame/FlameGraph";
import { matcher } from "../format";
import { markOf } from "../marks";
import { useApp } from "../state/context";
import { go } from "../state/route";
import type { Selection, Tree } from "../wire";

interface Row {
  node: number;
  /** Names the node whichever answer it comes in. */
  key: number;
  open: boolean;
  leaf: boolean;
  /** Some of its children were too small to be sent. */
  partial: boolean;
}

const MAX_ROWS = 2000;
/** Deeper rows are indented no further, and show their depth instead. */
const MAX_INDENT = 30;

function rowsOf(
  tree: Tree,
  parents: number[],
  toggled: Map<number, boolean>,
  search: string,
): Row[] {
  const { depth, total, own } = tree;
  const matches = matcher(search);
  const hits = tree.labels.map((label) => matches(label.name));
  const leadsToHit = depth.map(() => false);
  const sent = depth.map(() => 0);
  for (let node = depth.length - 1; node > 0; node--) {
    leadsToHit[parents[node]] ||= leadsToHit[node] || hits[tree.label[node]];
    sent[parents[node]] += total[node];
  }

  const searching = search.trim() !== "";
  const root = { key: 0, open: true, hot: true, found: false };
  const shown = new Map([[0, root]]);
  const rows: Row[] = [];
  for (let node = 1; node < depth.length; node++) {
    const parent = shown.get(parents[node]);
    const found = hits[tree.label[node]] || parent?.found === true;
    if (!parent?.open || !(found || leadsToHit[node])) continue;
    const key = (parent.key * 1_000_003 + tree.labels[tree.label[node]].id) % 4_294_967_291;
    const hot = parent.hot && parents[node] === node - 1 && total[node] >= total[0] / 20;
    const leaf = own[node] === total[node];
    const open = !leaf && (toggled.get(key) ?? (searching ? !found : hot && sent[node] > 0));
    shown.set(node, { key, open, hot, found });
    rows.push({ node, key, open, leaf, partial: own[node] + sent[node] < total[node] });
  }
  return rows;
}

export function CallTree({ selection, selected }: { selection: Selection; selected?: number }) {
  const { route, format } = useApp();
  const toggled = useMemo(
    () => new Map(route.branches.map((key) => [Math.abs(key), key > 0])),
    [route.branches],
  );
  const [zooms, setZooms] = useState<number[][]>([]);
  const graph = useGraph(selection, route.search, zooms);
  // The rows are for the search that was answered, or none might match meanwhile.
  const search = graph?.search ?? "";
  const tree = graph?.tree;
  const parents = useMemo(() => (tree ? parentsOf(tree) : []), [tree]);
  const rows = useMemo(
    () => (tree ? rowsOf(tree, parents, toggled, search) : []),
    [tree, parents, toggled, search],
  );
  // A branch that the user opened is fetched in detail, also after a reload.
  useLayoutEffect(() => {
    const opened = tree ? rows.filter((row) => row.partial && toggled.get(row.key)) : [];
    const paths = opened.flatMap((row) => (tree ? [pathTo(tree, parents, row.node)] : []));
    const missing = paths.filter((path) => !zooms.some((zoom) => zoom.join() === path.join()));
    if (missing.length > 0) setZooms([...zooms, ...missing]);
  }, [tree, parents, rows, toggled, zooms]);
  if (!graph || !tree) return null;

  const show = format.metric(graph.metric);
  const share = (value: number) => <Share text={show(value)} part={value} whole={tree.total[0]} />;
  const labelOf = (row: Row) => tree.labels[tree.label[row.node]];
  const select = (row?: Row) => {
    if (!row) return;
    go({ selected: String(labelOf(row).id), branch: row.key }, "select");
  };
  const toggle = ({ key, open }: Row) => {
    const others = route.branches.filter((other) => Math.abs(other) !== key);
    go({ branches: [...others, open ? -key : key] }, "select");
  };
  const onKey = (key: string, row: Row) => {
    if (key === "ArrowRight" && row.open) select(rows.at(rows.indexOf(row) + 1));
    else if (key === (row.open ? "ArrowLeft" : "ArrowRight")) toggle(row);
    else if (key === "ArrowLeft") select(rows.find((other) => other.node === parents[row.node]));
    else return false;
    return true;
  };
  const limit = Math.max(route.rows ?? 0, MAX_ROWS);
  const same = rows.filter((row) => labelOf(row).id === selected);
  const current = same.find((row) => row.key === route.branch) ?? same.at(0);

  const branch = (row: Row) => {
    const depth = tree.depth[row.node] - 1;
    return (
      <span
        class="branch"
        style={{
          paddingLeft: `min(${Math.min(depth, MAX_INDENT) * 10}px, ${Math.min(depth, MAX_INDENT) * 1.5}%)`,
        }}
      >
        {depth > MAX_INDENT && <small title="Depth">{depth}</small>}
        <button
          tabIndex={-1}
          disabled={row.leaf}
          aria-expanded={row.open}
          aria-label={row.open ? "Close" : "Open"}
          onClick={() => toggle(row)}
          onDblClick={(event) => event.stopPropagation()}
        />
        <Name label={labelOf(row)} mark={markOf(tree, row.node)} />
      </span>
    );
  };
  return (
    <Table
      label="Call tree"
      rows={rows.slice(0, limit)}
      paging={{ more: () => go({ rows: limit * 2 }) }}
      total={rows.length}
      isSelected={(row) => row === current}
      onSelect={select}
      onOpen={toggle}
      onKey={onKey}
      columns={[
        { title: graph.inverted ? "Method, then its callers" : "Method", text: true, cell: branch },
        ...(graph.inverted
          ? []
          : [{ title: "Self", cell: (row: Row) => show(tree.own[row.node]) }]),
        { title: "Total", cell: (row) => share(tree.total[row.node]) },
      ]}
    />
  );
}
