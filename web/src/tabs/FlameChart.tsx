// One thread's stacks in order of time, under the lanes and on their time axis.
import { useMemo } from "preact/hooks";
import { useQuery } from "../backend/useQuery";
import { FoldSwitches, Search, Segmented, useSelection } from "../components/controls";
import { Empty } from "../components/Empty";
import { onTimeWheel, setRange } from "../components/TimePlot";
import { FlameCanvas, useLabelColours } from "../flame/FlameCanvas";
import { ColourLegend, FrameFacts } from "../flame/FlameGraph";
import { threadName } from "../format";
import { toSource } from "../source/link";
import { useApp, useProfile } from "../state/context";
import { go, toTab } from "../state/route";
import { fit } from "../viewport";
import type { Chart } from "../wire";

export function FlameChart({ thread }: { thread: number }) {
  const { route } = useApp();
  const { overview } = useProfile();
  const info = overview.threads[thread];
  const exact = info.traced && route.view !== "sampled";
  const buckets = innerWidth;
  const selection = useSelection("wall");
  const { data, query } = useQuery({ kind: "chart", selection, thread, exact, buckets });
  return (
    <section class="flame-chart" aria-label="Flame chart">
      <aside>
        <h2>{threadName(info)}</h2>
        {info.traced && (
          <Segmented
            label="Source"
            options={{ exact: "Traced calls", sampled: "Samples" }}
            value={exact ? "exact" : "sampled"}
            onChange={(view) => go({ view })}
          />
        )}
        <small>
          {exact
            ? "Each box is one call, timed exactly."
            : "Drawn from samples, so edges are approximate and short calls are missed."}
          {!info.traced && " Record with --calls for exact times."}
          {data?.too_deep && " The deepest frames are left out; the flame graph has them."}
        </small>
        {!exact && <FoldSwitches />}
        <Search label="Search frames" />
        <button onClick={() => go({ selected: "" })}>Close</button>
      </aside>
      {data &&
        query &&
        (data.label.length > 0 ? (
          <Boxes chart={data} exact={query.exact} />
        ) : (
          <Empty title={`No ${query.exact ? "traced calls" : "samples"} in this range`} />
        ))}
    </section>
  );
}

function Boxes({ chart, exact }: { chart: Chart; exact: boolean }) {
  const { route, format } = useApp();
  const { range, whole } = useProfile();
  const boxes = useMemo(
    () => ({ ...chart, start: chart.start_us, total: chart.duration_us }),
    [chart],
  );
  const colours = useLabelColours(chart.labels, route.search);
  const describe = (box: number) => {
    const length = chart.merged[box] ? "Several calls over" : exact ? "Duration" : "Seen for about";
    const facts: [string, string][] = [
      ["Start", format.moment(boxes.start[box], (range.to - range.from) / 1000)],
      [length, format.time(boxes.total[box])],
    ];
    return (
      <FrameFacts label={chart.labels[chart.label[box]]} mark={chart.mark[box]} facts={facts} />
    );
  };
  return (
    <FlameCanvas
      name="Flame chart"
      boxes={boxes}
      view={range}
      subject={JSON.stringify(range)}
      colour={(box) => colours[chart.label[box]]}
      mark={(box) => chart.mark[box]}
      describe={describe}
      onSource={(label) => go(toSource(label.id, "wall"))}
      onZoom={(box) =>
        setRange(
          fit(boxes.start[box] - boxes.total[box] * 0.05, boxes.total[box] * 1.1, whole),
          whole,
        )
      }
      onZoomOut={() => go({ range: null })}
      onInspect={(label) =>
        go(toTab("methods", { metric: exact ? "call_time" : "wall", selected: String(label.id) }))
      }
      onWheel={(event, anchor) => onTimeWheel(event, range, whole, anchor)}
      footer={
        <>
          <ColourLegend labels={chart.labels} marks={chart.mark} />
          <span class="hint">Click a box to zoom to its time</span>
        </>
      }
    />
  );
}
