// Methods as a table or a call tree, beside the callers and callees of the selected one.
import { useQuery } from "../backend/useQuery";
import { Name, Panel, Share } from "../components/blocks";
import { Caveat } from "../components/Caveat";
import { methodColumn } from "../components/columns";
import {
  Idle,
  InvertSwitch,
  MetricPicker,
  FoldSwitches,
  Search,
  Segmented,
  useSelection,
} from "../components/controls";
import { MetricAbsent, NothingSelected } from "../components/Empty";
import { Table, usePaging, useSelected, type Column } from "../components/Table";
import { toSource } from "../source/link";
import { useApp, useProfile } from "../state/context";
import { go, toTab } from "../state/route";
import type { Label, MethodRow, Selection } from "../wire";
import { CallTree } from "./CallTree";

const ROOM_FOR_MODULES = 1150;

const moduleColumn: Column<MethodRow> = {
  title: "Module",
  sort: "module",
  text: true,
  width: 150,
  cell: (row) => <small title={row.label.module}>{row.label.module}</small>,
};

export function Methods() {
  const { route, settings } = useApp();
  const { overview } = useProfile();
  const selection = useSelection();
  const asTree = route.view === "tree";
  const paging = usePaging("-own");
  const min_share = settings.minSharePercent / 100;
  const { data, query } = useQuery({ kind: "methods", selection, page: paging.page, min_share });
  const show = useApp().format.metric(query?.selection.metric ?? selection.metric);
  const selected = /^\d{1,9}$/.test(route.selected)
    ? Number(route.selected)
    : data?.rows.at(0)?.label.id;
  useSelected(asTree ? undefined : data, (row) => row.label.id);
  const share = (value: number) => (
    <Share text={show(value)} part={value} whole={data?.total ?? 0} />
  );

  return (
    <>
      <div class="toolbar">
        <MetricPicker />
        <Segmented
          label="Form"
          options={{ table: "Table", tree: "Call tree" }}
          value={asTree ? "tree" : "table"}
          onChange={(view) => go({ view })}
        />
        {asTree && <InvertSwitch />}
        <FoldSwitches />
        <span class="push" />
        <Search label="Find methods" />
      </div>
      <Caveat metric={selection.metric} />
      <Idle us={data?.idle} />
      {!overview.metrics.includes(selection.metric) ? (
        <MetricAbsent metric={selection.metric} />
      ) : data?.total === 0 ? (
        <NothingSelected />
      ) : (
        <div class="split" style={{ "--side": "36%" }}>
          <div class="panel">
            {asTree ? (
              <CallTree
                key={JSON.stringify([
                  selection.metric,
                  selection.own_code,
                  selection.fold_tasks,
                  selection.group_by,
                  route.inverted,
                ])}
                selection={selection}
                selected={selected}
              />
            ) : (
              data && (
                <Table
                  label="Methods"
                  rows={data.rows}
                  total={data.count}
                  paging={paging}
                  isSelected={(row) => row.label.id === selected}
                  onSelect={(row) => go({ selected: String(row.label.id) }, "select")}
                  onOpen={(row) => findInGraph(row.label)}
                  columns={[
                    methodColumn,
                    ...(innerWidth < ROOM_FOR_MODULES ? [] : [moduleColumn]),
                    { title: "Self", sort: "own", cell: (row) => share(row.own) },
                    { title: "Total", sort: "total", cell: (row) => share(row.total) },
                  ]}
                />
              )
            )}
          </div>
          <Neighbours selection={selection} label={selected} />
        </div>
      )}
    </>
  );
}

const findInGraph = (label: Label) => go(toTab("flame", { search: label.name }));

function Neighbours({ selection, label }: { selection: Selection; label?: number }) {
  const { format } = useApp();
  const { located } = useProfile();
  const { data, query } = useQuery(
    label === undefined ? null : { kind: "neighbours", selection, label },
  );
  const method = data?.method;
  if (!data || !query || !method) {
    return (
      <div class="panel">
        {data && <p class="rest">Select a method to see its callers and callees.</p>}
      </div>
    );
  }
  const show = format.metric(query.selection.metric);
  const list = (name: string, rows: [Label, number][], none: string) => (
    <div class="panel">
      <Table
        label={name}
        rows={rows}
        none={none}
        onOpen={([{ id }]) => go({ selected: String(id) })}
        columns={[
          { title: name, text: true, cell: ([neighbour]) => <Name label={neighbour} /> },
          {
            title: "Share",
            cell: ([, value]) => <Share text={show(value)} part={value} whole={method.total} />,
          },
        ]}
      />
    </div>
  );
  return (
    <div class="column">
      {list("Callers", data.callers, "Nothing calls it: it is the root of its stacks.")}
      <Panel name="Selected method" title={<Name label={method.label} />}>
        <p class="selected-method">
          <span>
            Self <b>{show(method.own)}</b>
          </span>
          <span>
            Total <b>{show(method.total)}</b>
          </span>
          <button class="push" onClick={() => findInGraph(method.label)}>
            Find in flame graph
          </button>
          {located.has(method.label.id) && (
            <button onClick={() => go(toSource(method.label.id))}>Source</button>
          )}
        </p>
      </Panel>
      {list("Callees", data.callees, "No call from it was seen.")}
    </div>
  );
}
