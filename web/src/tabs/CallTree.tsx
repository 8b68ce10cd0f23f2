// The call tree as rows that open and close. It starts open along its heaviest path.
import { useMemo, useState } from "preact/hooks";
import { Name, Share } from "../components/blocks";
import { Table } from "../components/Table";
import { parentsOf, pathTo } from "../flame/boxes";
import { useGraph } from "../flame/FlameGraph";
import { matcher } from "../format";
import { markOf } from "../marks";
import { toSource } from "../source/link";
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
  const [toggled, setToggled] = useState(new Map<number, boolean>());
  const [zooms, setZooms] = useState<number[][]>([]);
  const [picked, setPicked] = useState<number>();
  const graph = useGraph(selection, "", zooms);
  const tree = graph?.tree;
  const parents = useMemo(() => (tree ? parentsOf(tree) : []), [tree]);
  const rows = useMemo(
    () => (tree ? rowsOf(tree, parents, toggled, route.search) : []),
    [tree, parents, toggled, route.search],
  );
  if (!graph || !tree) return null;

  const show = format.metric(graph.metric);
  const share = (value: number) => <Share text={show(value)} part={value} whole={tree.total[0]} />;
  const labelOf = (row: Row) => tree.labels[tree.label[row.node]];
  const select = (row?: Row) => {
    if (!row) return;
    setPicked(row.key);
    go({ selected: String(labelOf(row).id) }, "select");
  };
  const toggle = (row: Row) => {
    setToggled(new Map(toggled).set(row.key, !row.open));
    if (!row.open && row.partial) setZooms([...zooms, pathTo(tree, parents, row.node)]);
  };
  const onKey = (key: string, row: Row) => {
    if (key === "ArrowRight" && row.open) select(rows.at(rows.indexOf(row) + 1));
    else if (key === (row.open ? "ArrowLeft" : "ArrowRight")) toggle(row);
    else if (key === "ArrowLeft") select(rows.find((other) => other.node === parents[row.node]));
    else if (key === "s") go(toSource(labelOf(row).id));
    else return false;
    return true;
  };
  const same = rows.filter((row) => labelOf(row).id === selected);
  const current = same.find((row) => row.key === picked) ?? same.at(0);

  const branch = (row: Row) => {
    const depth = tree.depth[row.node] - 1;
    return (
      <span class="branch" style={{ paddingLeft: Math.min(depth, MAX_INDENT) * 10 }}>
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
      rows={rows.slice(0, MAX_ROWS)}
      total={rows.length}
      isSelected={(row) => row === current}
      onSelect={select}
      onOpen={toggle}
      onKey={onKey}
      columns={[
        { title: graph.inverted ? "Method, then its callers" : "Method", text: true, cell: branch },
        ...(graph.inverted
          ? []
          : [{ title: "Self", width: 86, cell: (row: Row) => show(tree.own[row.node]) }]),
        { title: "Total", width: 146, cell: (row) => share(tree.total[row.node]) },
      ]}
    />
  );
}
