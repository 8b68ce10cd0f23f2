// The types that grew and shrank between the baseline's heap snapshot and the recording's.
import type { ComponentChildren } from "preact";
import { useQuery } from "../backend/useQuery";
import { typeColumn } from "../components/columns";
import { Search } from "../components/controls";
import { Difference, TotalChange, type Show } from "../components/Difference";
import { Empty } from "../components/Empty";
import { Table, usePaging, type Column } from "../components/Table";
import { count } from "../format";
import { useApp, useProfile } from "../state/context";
import { go, toTab } from "../state/route";
import type { HeapChangeRow, SnapshotInfo } from "../wire";
import { PartialSnapshots } from "./Heap";

export function CompareHeaps({ picker }: { picker: ComponentChildren }) {
  const { format } = useApp();
  const { overview } = useProfile();
  const sides: [string, SnapshotInfo[]][] = [
    [overview.baseline?.name ?? "", overview.baseline?.snapshots ?? []],
    [overview.name, overview.snapshots],
  ];
  const lacking = sides.find(([, snapshots]) => snapshots.length === 0);
  const paging = usePaging("-bytes");
  const { data } = useQuery(lacking ? null : { kind: "heap_changes", page: paging.page });
  const partial = sides.flatMap(([name, snapshots]) =>
    snapshots.flatMap(({ partial }): [string, string][] =>
      partial === null ? [] : [[`The snapshot in ${name}`, partial]],
    ),
  );
  const size = (title: string, side: "before" | "after"): Column<HeapChangeRow> => ({
    title,
    sort: side,
    cell: (row) => format.bytes(row.bytes[side]),
  });
  const change = (
    title: string,
    key: "bytes" | "objects" | "retained_bytes",
    show: Show,
  ): Column<HeapChangeRow> => ({
    title,
    sort: key,
    cell: (row) => <Difference change={row[key]} show={show} />,
  });

  return (
    <>
      <div class="toolbar">
        {picker}
        <TotalChange change={data?.bytes} show={format.bytes} of={overview.baseline?.name} />
        <Search label="Find types" />
      </div>
      <PartialSnapshots reasons={partial} />
      {lacking && (
        <Empty title={`${lacking[0]} has no heap snapshot`}>
          <p>Both recordings need one.</p>
          <pre>flarewalk record --heap -d 1s -p PID</pre>
        </Empty>
      )}
      {data && (
        <div class="panel">
          <Table<HeapChangeRow>
            label="Heap changes"
            rows={data.rows}
            total={data.count}
            paging={paging}
            onOpen={({ name }) => go(toTab("heap", { search: name, selected: name }))}
            columns={[
              typeColumn,
              size("Size before", "before"),
              size("Size after", "after"),
              change("Change in size", "bytes", format.bytes),
              change("Change in objects", "objects", count),
              change("Change in retained", "retained_bytes", format.bytes),
            ]}
          />
          <p class="footnote">Click a type to see what holds it now.</p>
        </div>
      )}
    </>
  );
}
