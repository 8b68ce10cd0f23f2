import { useQuery } from "../backend/useQuery";
import { ActivityChart, BUCKETS, rangeOf, tracksOf } from "../components/ActivityChart";
import { Card, Duration, Panel } from "../components/blocks";
import { Search } from "../components/controls";
import { EventsAbsent, NothingSelected } from "../components/Empty";
import { StackTrace } from "../components/StackTrace";
import { Table, usePaging, type Column } from "../components/Table";
import { count, percent, plural, sum, threadName } from "../format";
import { useApp, useProfile } from "../state/context";
import { go, toTab } from "../state/route";
import { fit } from "../viewport";
import type { CollectionRow } from "../wire";

const HEAPS = ["Generation 0", "Generation 1", "Generation 2", "Large objects", "Pinned objects"];

const keyOf = (row: CollectionRow) => `${row.pid}.${row.number}`;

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
  const [pid = -1, number = -1] = /^\d{1,9}\.\d{1,9}$/.test(route.selected)
    ? route.selected.split(".").map(Number)
    : [];

  const bytes = (value: number | null) => (value === null ? "–" : format.bytes(value));
  const sizes = (row: CollectionRow) =>
    row.generation_bytes.map((size, heap) => `${HEAPS[heap]}: ${bytes(size)}`).join("\n");
  const process: Column<CollectionRow> = {
    title: "Process",
    sort: "pid",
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
        {(data.generations.some((it) => it.generation !== null) ? [0, 1, 2] : []).map(
          (generation) => {
            const total = data.generations.find((total) => total.generation === generation);
            return (
              <Card
                key={generation}
                title={HEAPS[generation]}
                value={count(total?.count ?? 0)}
                note={total && `${format.time(total.pause_us)} paused`}
              />
            );
          },
        )}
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
          isSelected={(row) => keyOf(row) === route.selected}
          onSelect={(row) => go({ selected: keyOf(row) }, "select")}
          columns={[
            ...(overview.processes.length > 1 ? [process] : []),
            { title: "Number", cell: (row) => count(row.number) },
            {
              title: "Time",
              sort: "time_us",
              cell: (row) => format.moment(row.time_us),
            },
            {
              title: "Generation",
              sort: "generation",
              cell: (row) => (
                <b class={`generation g${row.generation ?? 0}`}>{row.generation ?? "?"}</b>
              ),
            },
            {
              title: "Reason",
              sort: "reason",
              text: true,
              cell: (row) => <span title={row.reason}>{row.reason}</span>,
            },
            { title: "Kind", sort: "kind", text: true, width: 110, cell: (row) => row.kind },
            {
              title: "Pause",
              sort: "pause_us",
              cell: (row) => <Duration us={row.pause_us} longMs={settings.longPauseMs} />,
            },
            {
              title: "Duration",
              sort: "duration_us",
              cell: (row) => format.time(row.duration_us),
            },
            {
              title: "Heap before",
              sort: "heap_before_bytes",
              cell: (row) => bytes(row.heap_before_bytes),
            },
            {
              title: "Heap after",
              sort: "heap_after_bytes",
              cell: (row) => <span title={sizes(row)}>{bytes(row.heap_after_bytes)}</span>,
            },
            {
              title: "Promoted",
              sort: "promoted_bytes",
              cell: (row) => bytes(row.promoted_bytes),
            },
          ]}
        />
      </Panel>
      {pid >= 0 && number >= 0 && <Detail pid={pid} number={number} />}
    </>
  );
}

function Detail({ pid, number }: { pid: number; number: number }) {
  const { format } = useApp();
  const { overview, whole } = useProfile();
  const { data } = useQuery({ kind: "collection", pid, number });
  if (!data) return null;
  const { row, trace, pauses } = data;
  const thread = overview.threads[data.thread];
  const show = (from: number, length: number) =>
    go(
      toTab("timeline", {
        range: fit(from - length * 2, length * 5, whole),
        selected: String(data.thread),
      }),
    );
  return (
    <Panel
      name="Collection"
      title={`Collection ${count(row.number)}, ${row.kind}, was set off by ${threadName(thread)} ${thread.os_id}`}
      tools={
        <div class="pauses">
          {pauses.map(([from, length]) => (
            <button key={from} title="Show it in the timeline" onClick={() => show(from, length)}>
              Pause of {format.time(length)} at {format.moment(from)}
            </button>
          ))}
          <button onClick={() => go({ selected: "" })}>Close</button>
        </div>
      }
    >
      <div class="scroll" tabIndex={0}>
        <StackTrace trace={trace} metric="alloc" />
      </div>
    </Panel>
  );
}
