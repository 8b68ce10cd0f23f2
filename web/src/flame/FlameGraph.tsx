// A flame graph of a selection, whose zoom and direction are in the route.
import type { ComponentProps } from "preact";
import { useMemo } from "preact/hooks";
import { useQuery } from "../backend/useQuery";
import { Legend } from "../components/blocks";
import { NothingSelected } from "../components/Empty";
import { Facts } from "../components/Tooltip";
import { percent } from "../format";
import { CATEGORIES, categoryColour } from "../palette";
import { useApp } from "../state/context";
import { go, toTab } from "../state/route";
import type { Category, Label, Metric, Selection, Tree } from "../wire";
import { extent, follow, parentsOf, pathTo } from "./boxes";
import { FlameCanvas, useLabelColours } from "./FlameCanvas";

export interface Graph {
  tree: Tree;
  metric: Metric;
  inverted: boolean;
  /** What `tree.matched` is for. */
  search: string;
  /** The same for as long as the nodes keep their places. */
  subject: string;
}

export function useGraph(
  selection: Selection,
  search: string,
  zooms?: number[][],
): Graph | undefined {
  const { route, settings } = useApp();
  const min_share = settings.minSharePercent / 100;
  const view = { inverted: route.inverted, zooms: zooms ?? [route.zoom], min_share, search };
  const { data, query } = useQuery({ kind: "tree", selection, view });
  if (!data || !query) return undefined;
  const { inverted } = query.view;
  const subject = JSON.stringify([query.selection, inverted]);
  return {
    tree: data,
    metric: query.selection.metric,
    inverted,
    search: query.view.search,
    subject,
  };
}

type TreeCanvasProps = { tree: Tree } & Pick<
  ComponentProps<typeof FlameCanvas>,
  "subject" | "colour" | "describe" | "onInspect" | "footer"
>;

/** A tree on a canvas, zoomed as the route says. */
export function TreeCanvas({ tree, ...rest }: TreeCanvasProps) {
  const { route } = useApp();
  const parents = useMemo(() => parentsOf(tree), [tree]);
  // Under a new filter, the frame that was zoomed to may have no width left.
  const focus = useMemo(() => {
    let node = follow(tree, route.zoom);
    while (node > 0 && tree.total[node] === 0) node = parents[node];
    return node;
  }, [tree, parents, route.zoom]);
  return (
    <FlameCanvas
      name="Flame graph"
      boxes={tree}
      view={extent(tree, focus)}
      focus={focus}
      onZoom={(node) => go({ zoom: pathTo(tree, parents, node) })}
      onZoomOut={() => go({ zoom: [] })}
      {...rest}
    />
  );
}

export function FlameGraph({ graph }: { graph: Graph }) {
  const { tree, metric } = graph;
  const { route, format } = useApp();
  const colours = useLabelColours(tree.labels, graph.search);
  const focus = useMemo(() => follow(tree, route.zoom), [tree, route.zoom]);
  if (tree.total[0] === 0) return <NothingSelected />;

  const show = format.metric(metric);
  const figure = (value: number) => `${show(value)} · ${percent(value, tree.total[0])}`;
  const describe = (node: number) => {
    const facts: [string, string][] = [["Total", figure(tree.total[node])]];
    if (!graph.inverted && node) facts.push(["Self", figure(tree.own[node])]);
    if (focus && tree.depth[node] > tree.depth[focus]) {
      facts.push(["Of the zoom", percent(tree.total[node], tree.total[focus])]);
    }
    return <FrameFacts label={tree.labels[tree.label[node]]} facts={facts} />;
  };
  return (
    <TreeCanvas
      tree={tree}
      subject={graph.subject}
      colour={(node) => colours[tree.label[node]]}
      describe={describe}
      onInspect={(label) => go(toTab("methods", { metric, selected: String(label.id) }))}
      footer={
        <>
          <ColourLegend labels={tree.labels} />
          <span class="hint">Click to zoom, Shift-click for callers and callees</span>
        </>
      }
    />
  );
}

export function FrameFacts({ label, facts }: { label: Label; facts: [string, string][] }) {
  const origin = [
    label.module,
    label.category === "remark" ? "" : CATEGORIES[label.category].title,
  ];
  return (
    <>
      <strong>{label.name}</strong>
      <small>{origin.filter(Boolean).join(" · ")}</small>
      <Facts facts={facts} />
    </>
  );
}

export function ColourLegend({ labels }: { labels: Label[] }) {
  const { theme, settings } = useApp();
  const present = useMemo(() => new Set(labels.map((label) => label.category)), [labels]);
  const listed = (Object.keys(CATEGORIES) as Category[]).filter(
    (category) => settings.colouring === "origin" && category !== "remark" && present.has(category),
  );
  return (
    <Legend items={listed.map((key) => [CATEGORIES[key].title, categoryColour(key, theme)])} />
  );
}

export function ResetZoom() {
  const { route } = useApp();
  return route.zoom.length > 0 && <button onClick={() => go({ zoom: [] })}>Reset zoom</button>;
}
