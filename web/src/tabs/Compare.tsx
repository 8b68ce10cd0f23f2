// What grew and what shrank since the baseline: a differential flame graph, and a table.
import { useMemo } from "preact/hooks";
import { useQuery } from "../backend/useQuery";
import { Legend, Name } from "../components/blocks";
import {
  MetricPicker,
  OwnCodeSwitch,
  Search,
  Segmented,
  useSelection,
} from "../components/controls";
import { Empty, NothingSelected } from "../components/Empty";
import { Table, usePaging } from "../components/Table";
import { useLabelColours } from "../flame/FlameCanvas";
import { FrameFacts, ResetZoom, TreeCanvas } from "../flame/FlameGraph";
import { percent } from "../format";
import { METRICS } from "../metrics";
import { changeColour } from "../palette";
import { useApp, useProfile } from "../state/context";
import { go } from "../state/route";
import type { Change, Changes } from "../wire";

type Show = (value: number) => string;

/** The difference, or zero if sampling alone would explain it. */
const real = ({ before, after, noise }: Change) =>
  Math.abs(after - before) > noise ? after - before : 0;

function difference({ before, after }: Change, show: Show): string {
  if (after === before) return "no change";
  const [sign, size] = [after > before ? "+" : "−", Math.abs(after - before)];
  return `${sign}${show(size)} (${before ? sign + percent(size, before) : "new"})`;
}

function Difference({ change, show }: { change: Change; show: Show }) {
  if (real(change))
    return <b class={real(change) > 0 ? "grew" : "shrank"}>{difference(change, show)}</b>;
  const noise = change.after !== change.before;
  return (
    <small title={noise ? "Within sampling noise" : ""}>
      {(noise ? "≈ " : "") + difference(change, show)}
    </small>
  );
}

export function Compare() {
  const { route, format, settings } = useApp();
  const { overview } = useProfile();
  const selection = useSelection();
  const comparable = overview.baseline?.metrics.includes(selection.metric);
  const paging = usePaging("-own");
  const before = route.view === "before";
  const view = {
    inverted: false,
    zooms: [route.zoom],
    min_share: settings.minSharePercent / 100,
    search: "",
  };
  const { data, query } = useQuery(
    comparable ? { kind: "changes", selection, before, view, page: paging.page } : null,
  );
  const show = format.metric(query?.selection.metric ?? selection.metric);
  const total = data?.nodes[0][1];

  return (
    <>
      <div class="toolbar">
        <MetricPicker />
        <Segmented
          label="Widths"
          options={{ before: "Before", after: "After" }}
          value={before ? "before" : "after"}
          onChange={(view) => go({ view, zoom: [] })}
        />
        <OwnCodeSwitch />
        <ResetZoom />
        <output class="push">
          {total && (
            <>
              {show(total.before)} in {overview.baseline?.name} → {show(total.after)}:{" "}
              <Difference change={total} show={show} />
            </>
          )}
        </output>
        <Search label="Search frames" />
      </div>
      {!comparable && (
        <Empty title={`${METRICS[selection.metric].title} cannot be compared`}>
          <p>
            {selection.metric === "call_time"
              ? "Compare the number of calls instead."
              : `Both recordings need it. ${METRICS[selection.metric].absent}`}
          </p>
        </Empty>
      )}
      {data && query && (
        <>
          <div class="panel fill">
            {data.tree.total[0] > 0 ? (
              <Graph
                changes={data}
                show={show}
                subject={JSON.stringify([query.selection, query.before])}
              />
            ) : (
              <NothingSelected />
            )}
          </div>
          <div class="panel minor">
            <Table
              label="Changes"
              rows={data.rows}
              total={data.count}
              paging={paging}
              onOpen={(row) => go({ search: row.label.name })}
              columns={[
                {
                  title: "Method",
                  sort: "name",
                  text: true,
                  cell: (row) => <Name label={row.label} />,
                },
                {
                  title: "Self before",
                  sort: "before",
                  width: 110,
                  cell: (row) => show(row.own.before),
                },
                {
                  title: "Self after",
                  sort: "after",
                  width: 110,
                  cell: (row) => show(row.own.after),
                },
                {
                  title: "Change in self",
                  sort: "own",
                  width: 200,
                  cell: (row) => <Difference change={row.own} show={show} />,
                },
                {
                  title: "Change in total",
                  sort: "total",
                  width: 200,
                  cell: (row) => <Difference change={row.total} show={show} />,
                },
              ]}
            />
          </div>
        </>
      )}
    </>
  );
}

function Graph({
  changes: { tree, nodes },
  show,
  subject,
}: {
  changes: Changes;
  show: Show;
  subject: string;
}) {
  const { route, theme } = useApp();
  const found = useLabelColours(tree.labels, route.search);
  const colours = useMemo(
    () =>
      nodes.map(([, total]) =>
        changeColour(real(total) / Math.max(total.before, total.after, 1), theme),
      ),
    [nodes, theme],
  );
  const describe = (node: number) => {
    const [own, total] = nodes[node];
    const verdict = (change: Change) =>
      difference(change, show) +
      (real(change) || change.before === change.after ? "" : ", within noise");
    const facts = {
      Before: show(total.before),
      After: show(total.after),
      Total: verdict(total),
      Self: verdict(own),
    };
    return <FrameFacts label={tree.labels[tree.label[node]]} facts={Object.entries(facts)} />;
  };
  return (
    <TreeCanvas
      tree={tree}
      subject={subject}
      colour={(node) => (route.search.trim() ? found[tree.label[node]] : colours[node])}
      describe={describe}
      onInspect={(label) => go({ search: label.name })}
      footer={
        <>
          <Legend
            items={[
              ["Grew", changeColour(0.7, theme)],
              ["Shrank", changeColour(-0.7, theme)],
              ["Within sampling noise", changeColour(0, theme)],
            ]}
          />
          <span class="hint">
            {route.view === "before"
              ? "What is new shows only in After"
              : "What is gone shows only in Before"}
          </span>
        </>
      }
    />
  );
}
