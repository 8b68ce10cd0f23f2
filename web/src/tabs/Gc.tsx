import { useQuery } from "../backend/useQuery";
import { ActivityChart, BUCKETS, rangeOf, tracksOf } from "../components/ActivityChart";
import { Card, Duration, Panel } from "../components/blocks";
import { Search } from "../components/controls";
import { EventsAbsent, NothingSelected } from "../components/Empty";
import { Table, usePaging, type Column } from "../components/Table";
import { count, percent, plural, sum } from "../format";
import { useApp, useProfile } from "../state/context";
import { go, toTab } from "../state/route";
import { fit } from "../viewport";
import type { CollectionRow } from "../wire";

const HEAPS = ["Generation 0", "Generation 1", "Generation 2", "Large objects", "Pinned objects"];

export function Gc() {
  const { route, theme, format, settings } = useApp();
  const { overview, filter, whole } = useProfile();
  const paging = usePaging("time_us");
  const { data } = useQuery({ kind: "collections", filter, page: paging.page });
  const { data: activity } = useQuery({ kind: "activity", filter, buckets: BUCKETS });
  if (overview.collections === 0) return <EventsAbsent what="garbage collections" />;
  if (!data || !activity) return null;
  if (data.generations.length === 0) return <NothingSelected />;

  const tracks = tracksOf(activity, theme, format);

  const bytes = (value: number | null) => (value === null ? "–" : format.bytes(value));
  const sizes = (row: CollectionRow) =>
    row.generation_bytes.map((size, heap) => `${HEAPS[heap]}: ${bytes(size)}`).join("\n");
  const process: Column<CollectionRow> = {
    title: "Process",
    sort: "pid",
    width: 84,
    cell: (row) => row.pid,
  };
  return (
    <>
      <div class="cards">
        <Card
          title="Collections"
          value={count(sum(data.generations.map((total) => total.count)))}
          note={route.threads ? "set off by the chosen threads" : ""}
        />
        <Card
          title="Total pause"
          value={format.time(data.pause_us)}
          note={`${percent(data.pause_percent, 100)} of the time`}
        />
        <Card title="Longest pause" value={format.time(data.max_pause_us)} />
        {[0, 1, 2].map((generation) => {
          const total = data.generations.find((total) => total.generation === generation);
          return (
            <Card
              key={generation}
              title={HEAPS[generation]}
              value={count(total?.count ?? 0)}
              note={total && `${format.time(total.pause_us)} paused`}
            />
          );
        })}
      </div>
      <div class="panel band">
        <ActivityChart
          label="Heap size and pauses"
          tracks={[tracks.heap, tracks.pauses]}
          range={rangeOf(activity)}
          whole={whole}
        />
      </div>
      <Panel
        name="Collections"
        title={plural(data.count, "collection")}
        tools={<Search label="Find: gen 2, induced…" />}
      >
        <Table
          label="Collections"
          rows={data.rows}
          total={data.count}
          paging={paging}
          onOpen={({ time_us, duration_us }) =>
            go(toTab("timeline", { range: fit(time_us - duration_us * 2, duration_us * 5, whole) }))
          }
          columns={[
            ...(overview.processes.length > 1 ? [process] : []),
            { title: "Number", width: 76, cell: (row) => count(row.number) },
            {
              title: "Time",
              sort: "time_us",
              width: 100,
              cell: (row) => format.moment(row.time_us),
            },
            {
              title: "Generation",
              sort: "generation",
              width: 110,
              cell: (row) => <b class={`generation g${row.generation}`}>{row.generation}</b>,
            },
            { title: "Reason", sort: "reason", text: true, cell: (row) => row.reason },
            { title: "Kind", sort: "kind", text: true, width: 110, cell: (row) => row.kind },
            {
              title: "Pause",
              sort: "pause_us",
              width: 100,
              cell: (row) => <Duration us={row.pause_us} longMs={settings.longPauseMs} />,
            },
            {
              title: "Duration",
              sort: "duration_us",
              width: 100,
              cell: (row) => format.time(row.duration_us),
            },
            {
              title: "Heap before",
              sort: "heap_before_bytes",
              width: 116,
              cell: (row) => bytes(row.heap_before_bytes),
            },
            {
              title: "Heap after",
              sort: "heap_after_bytes",
              width: 110,
              cell: (row) => <span title={sizes(row)}>{bytes(row.heap_after_bytes)}</span>,
            },
            {
              title: "Promoted",
              sort: "promoted_bytes",
              width: 110,
              cell: (row) => bytes(row.promoted_bytes),
            },
          ]}
        />
      </Panel>
    </>
  );
}
