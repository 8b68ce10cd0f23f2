// A flame graph of a selection, whose zoom and direction are in the route.
import type { ComponentProps } from "preact";
import { useMemo } from "preact/hooks";
import { useQuery } from "../backend/useQuery";
import { Legend } from "../components/blocks";
import { NothingSelected } from "../components/Empty";
import { Facts } from "../components/Tooltip";
import { percent } from "../format";
import { markOf, MARKS } from "../marks";
import { CATEGORIES, categoryColour } from "../palette";
import { toSource } from "../source/link";
import { useApp, useProfile } from "../state/context";
import { go, toTab } from "../state/route";
import type { Category, Label, Mark, Metric, Selection, Tree } from "../wire";
import { extent, follow, parentsOf, pathTo } from "./boxes";
import { FlameCanvas, useLabelColours } from "./FlameCanvas";

export interface Graph {
  tree: Tree;
  metric: Metric;
  /** The only type that counts, or nothing. */
  type: string;
  inverted: boolean;
  /** What `tree.matched` is for. */
  search: string;
  /** The same for as long as the nodes keep their places. */
  subject: string;
}

/** With `zooms`, which the call tree has, all that matches the search is in it. */
export function useGraph(
  selection: Selection,
  search: string,
  zooms?: number[][],
): Graph | undefined {
  const { route, settings } = useApp();
  const min_share = settings.minSharePercent / 100;
  const view = {
    inverted: route.inverted,
    zooms: zooms ?? [route.zoom],
    min_share,
    search,
    reveal: !!zooms,
  };
  const { data, query } = useQuery({ kind: "tree", selection, view });
  if (!data || !query) return undefined;
  const { inverted } = query.view;
  const subject = JSON.stringify([query.selection, inverted]);
  return {
    tree: data,
    metric: query.selection.metric,
    type: query.selection.type_name ?? "",
    inverted,
    search: query.view.search,
    subject,
  };
}

type TreeCanvasProps = { tree: Tree } & Pick<
  ComponentProps<typeof FlameCanvas>,
  "subject" | "colour" | "describe" | "mark" | "onInspect" | "onSource" | "footer"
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
  const { tree, metric, type } = graph;
  const { route, format } = useApp();
  const { located } = useProfile();
  const marks = useMemo(() => tree.total.map((_, node) => markOf(tree, node)), [tree]);
  const colours = useLabelColours(tree.labels, graph.search);
  const focus = useMemo(() => follow(tree, route.zoom), [tree, route.zoom]);
  if (tree.total[0] === 0) return <NothingSelected />;
  const zoomed = tree.labels[tree.label[focus]];

  const show = format.metric(metric);
  const figure = (value: number) => `${show(value)} · ${percent(value, tree.total[0])}`;
  const describe = (node: number) => {
    const facts: [string, string][] = [["Total", figure(tree.total[node])]];
    if (!graph.inverted && node) facts.push(["Self", figure(tree.own[node])]);
    if (focus && tree.depth[node] > tree.depth[focus]) {
      facts.push(["Of the zoom", percent(tree.total[node], tree.total[focus])]);
    }
    for (const mark of Object.keys(MARKS) as Mark[]) {
      const part = tree[mark][node];
      if (!graph.inverted && part > 0 && part < tree.total[node])
        facts.push([MARKS[mark].title, `${percent(part, tree.total[node])} of its total`]);
    }
    return <FrameFacts label={tree.labels[tree.label[node]]} mark={marks[node]} facts={facts} />;
  };
  return (
    <TreeCanvas
      tree={tree}
      subject={graph.subject}
      colour={(node) => colours[tree.label[node]]}
      mark={(node) => marks[node]}
      describe={describe}
      onSource={(label) => go({ ...toSource(label.id, metric), type })}
      onInspect={(label) => go(toTab("methods", { metric, selected: String(label.id) }))}
      footer={
        <>
          <ColourLegend labels={tree.labels} marks={marks} />{" "}
          <span class="hint">
            Click to zoom, Shift-click for callers and callees
            {located.size > 0 && ", Ctrl-click for source"}
          </span>
          {located.has(zoomed.id) && (
            <button class="link" onClick={() => go({ ...toSource(zoomed.id, metric), type })}>
              Source of the zoomed frame
            </button>
          )}
        </>
      }
    />
  );
}

interface FrameFactsProps {
  label: Label;
  mark?: Mark | null;
  facts: [string, string][];
}

export function FrameFacts({ label, mark, facts }: FrameFactsProps) {
  const origin = [
    label.module,
    label.category === "unknown" ? "" : CATEGORIES[label.category].title,
    mark && MARKS[mark].title,
  ];
  return (
    <>
      <strong>{label.name}</strong>
      <small>{origin.filter(Boolean).join(" · ")}</small>
      <Facts facts={facts} />
    </>
  );
}

export function ColourLegend({ labels, marks }: { labels: Label[]; marks: (Mark | null)[] }) {
  const { theme, settings } = useApp();
  const present = useMemo(() => new Set(labels.map((label) => label.category)), [labels]);
  const listed = (Object.keys(CATEGORIES) as Category[]).filter(
    (category) =>
      settings.colouring === "origin" && category !== "unknown" && present.has(category),
  );
  return (
    <Legend
      marks={(Object.keys(MARKS) as Mark[]).filter((mark) => marks.includes(mark))}
      items={listed.map((key) => [CATEGORIES[key].title, categoryColour(key, theme)])}
    />
  );
}

export function ResetZoom() {
  const { route } = useApp();
  return route.zoom.length > 0 && <button onClick={() => go({ zoom: [] })}>Reset zoom</button>;
}
