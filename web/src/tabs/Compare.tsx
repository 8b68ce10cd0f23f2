// What grew and what shrank since the baseline: a differential flame graph, and a table.
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { useQuery } from "../backend/useQuery";
import { Legend } from "../components/blocks";
import { methodColumn } from "../components/columns";
import {
  MetricPicker,
  FoldSwitches,
  Search,
  Segmented,
  useSelection,
} from "../components/controls";
import { difference, Difference, real, TotalChange, type Show } from "../components/Difference";
import { Empty, NothingSelected } from "../components/Empty";
import { Table, usePaging } from "../components/Table";
import { useLabelColours } from "../flame/FlameCanvas";
import { FrameFacts, ResetZoom, TreeCanvas } from "../flame/FlameGraph";
import { METRICS } from "../metrics";
import { changeColour } from "../palette";
import { toSource } from "../source/link";
import { useApp, useProfile } from "../state/context";
import { go, toTab } from "../state/route";
import type { Change, Changes } from "../wire";
import { CompareHeaps } from "./CompareHeaps";

export function Compare() {
  const { route } = useApp();
  const { overview } = useProfile();
  const heaps = route.view === "heap";
  const picker = (heaps || overview.snapshots.length > 0) && (
    <Segmented
      label="Subject"
      options={{ stacks: "Stacks", heap: "Heap snapshots" }}
      value={heaps ? "heap" : "stacks"}
      onChange={(subject) => go(toTab("compare", { view: subject === "heap" ? subject : "" }))}
    />
  );
  return heaps ? <CompareHeaps picker={picker} /> : <CompareStacks picker={picker} />;
}

function CompareStacks({ picker }: { picker: ComponentChildren }) {
  const { route, format, settings } = useApp();
  const { overview } = useProfile();
  const selection = { ...useSelection(), idle: true };
  const comparable = overview.baseline?.metrics.includes(selection.metric);
  const paging = usePaging("-own");
  const before = route.view === "before";
  const view = {
    inverted: false,
    zooms: [route.zoom],
    min_share: settings.minSharePercent / 100,
    search: "",
    reveal: false,
  };
  const { data, query } = useQuery(
    comparable ? { kind: "changes", selection, before, view, page: paging.page } : null,
  );
  const show = format.metric(query?.selection.metric ?? selection.metric);
  const total = data?.nodes[0][1];

  return (
    <>
      <div class="toolbar">
        {picker}
        <MetricPicker />
        <Segmented
          label="Widths"
          options={{ before: "Before", after: "After" }}
          value={before ? "before" : "after"}
          onChange={(view) => go({ view, zoom: [] })}
        />
        <FoldSwitches />
        <ResetZoom />
        <TotalChange change={total} show={show} of={overview.baseline?.name} />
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
                methodColumn,
                {
                  title: "Self before",
                  sort: "before",
                  cell: (row) => show(row.own.before),
                },
                {
                  title: "Self after",
                  sort: "after",
                  cell: (row) => show(row.own.after),
                },
                {
                  title: "Change in self",
                  sort: "own",
                  cell: (row) => <Difference change={row.own} show={show} />,
                },
                {
                  title: "Change in total",
                  sort: "total",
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
  changes: { tree, nodes, methods },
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
      onSource={(label) => {
        const method = methods[tree.labels.indexOf(label)];
        if (method !== null) go(toSource(method));
      }}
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
