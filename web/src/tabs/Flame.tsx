import { Caveat } from "../components/Caveat";
import {
  Idle,
  InvertSwitch,
  MetricPicker,
  FoldSwitches,
  Search,
  useSelection,
} from "../components/controls";
import { MetricAbsent } from "../components/Empty";
import { FlameGraph, ResetZoom, useGraph } from "../flame/FlameGraph";
import { percent } from "../format";
import { useApp, useProfile } from "../state/context";

export function Flame() {
  const { route, format } = useApp();
  const { overview } = useProfile();
  const selection = useSelection();
  const graph = useGraph(selection, route.search);
  const show = format.metric(graph?.metric ?? selection.metric);
  return (
    <>
      <div class="toolbar">
        <MetricPicker />
        <InvertSwitch />
        <FoldSwitches />
        <ResetZoom />
        <output class="push">
          {graph &&
            (graph.search.trim()
              ? `Matched ${percent(graph.tree.matched, graph.tree.total[0])}: ${show(graph.tree.matched)} of ${show(graph.tree.total[0])}`
              : `Total ${show(graph.tree.total[0])}`)}
        </output>
        <Search label="Search frames" />
      </div>
      <Caveat metric={selection.metric} />
      <Idle us={graph?.tree.idle} />
      <div class="panel fill">
        {overview.metrics.includes(selection.metric) ? (
          graph && <FlameGraph graph={graph} />
        ) : (
          <MetricAbsent metric={selection.metric} />
        )}
      </div>
    </>
  );
}
