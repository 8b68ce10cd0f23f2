// Types, and the paths that allocated the selected one.
import { useQuery } from "../backend/useQuery";
import { Panel, Share } from "../components/blocks";
import { Caveat } from "../components/Caveat";
import { typeColumn } from "../components/columns";
import {
  InvertSwitch,
  FoldSwitches,
  Search,
  Segmented,
  useSelection,
} from "../components/controls";
import { MetricAbsent } from "../components/Empty";
import { Table, usePaging, useSelected } from "../components/Table";
import { FlameGraph, ResetZoom, useGraph } from "../flame/FlameGraph";
import { count, plural } from "../format";
import { useApp, useProfile } from "../state/context";
import { go } from "../state/route";

export function Allocations() {
  const { route, format } = useApp();
  const { overview, filter } = useProfile();
  const paging = usePaging("-bytes");
  const { data } = useQuery({ kind: "types", filter, page: paging.page });
  const metric = route.view === "objects" || route.view === "live" ? route.view : "alloc";
  const graph = useGraph(useSelection(metric, route.selected || null), "");
  useSelected(data, (row) => row.name);
  if (!overview.metrics.includes("alloc")) return <MetricAbsent metric="alloc" />;

  const bytes = (value: number) => (value ? format.bytes(value) : "–");
  const survivors = overview.live
    ? "Still alive at the end of the range"
    : "Record with --live to track survivors";
  return (
    <>
      <div class="panel types">
        <header>
          <h2>{data && plural(data.count, "type")}</h2>
          <Caveat metric="alloc" />
          <Search label="Find types" />
        </header>
        {data && (
          <Table
            label="Types"
            rows={data.rows}
            total={data.count}
            paging={paging}
            isSelected={(row) => row.name === route.selected}
            onSelect={(row) => go({ selected: row.name, zoom: [] }, "select")}
            columns={[
              typeColumn,
              {
                title: "Bytes",
                sort: "bytes",
                cell: (row) => (
                  <Share text={format.bytes(row.bytes)} part={row.bytes} whole={data.bytes} />
                ),
              },
              { title: "Objects", sort: "objects", cell: (row) => count(row.objects) },
              {
                title: "Mean size",
                cell: (row) => bytes(row.objects && row.bytes / row.objects),
              },
              {
                title: "Large heap",
                sort: "large_bytes",
                cell: (row) => bytes(row.large_bytes),
              },
              {
                title: overview.live ? "Survivors" : "Survivors (--live)",
                sort: "live_bytes",
                cell: (row) => <span title={survivors}>{bytes(row.live_bytes)}</span>,
              },
            ]}
          />
        )}
      </div>
      <Panel
        name="Allocation paths"
        title={`Allocation paths of ${route.selected || "all types"}`}
        tools={
          <>
            {route.selected && (
              <button onClick={() => go({ selected: "", zoom: [] })}>All types</button>
            )}
            <ResetZoom />
            <InvertSwitch />
            <FoldSwitches />
            <Segmented
              label="Measure"
              options={{ alloc: "Bytes", objects: "Objects", live: "Survivors" }}
              value={metric}
              onChange={(view) => go({ view, zoom: [] })}
            />
          </>
        }
      >
        {overview.metrics.includes(metric) ? (
          graph && <FlameGraph graph={graph} />
        ) : (
          <MetricAbsent metric={metric} />
        )}
      </Panel>
    </>
  );
}
