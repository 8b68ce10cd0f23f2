// A heap snapshot: what each type keeps alive, and what keeps the selected one alive.
import { useQuery } from "../backend/useQuery";
import { Card, Panel, Share } from "../components/blocks";
import { Prose } from "../components/Caveat";
import { typeColumn } from "../components/columns";
import { Search } from "../components/controls";
import { Empty } from "../components/Empty";
import { Table, usePaging, useSelected } from "../components/Table";
import { count, plural, sentence } from "../format";
import { toAllocatingLine } from "../source/link";
import { useApp, useProfile } from "../state/context";
import { go, toTab } from "../state/route";
import type { HeapType, RootPath } from "../wire";

export function Heap() {
  const { route, format } = useApp();
  const { overview } = useProfile();
  const { snapshots } = overview;
  const chosen = snapshots.findIndex((_, id) => String(id) === route.view);
  const snapshot = chosen < 0 ? snapshots.length - 1 : chosen;
  const paging = usePaging("-retained_bytes");
  const { data, query, error } = useQuery(
    snapshot < 0 ? null : { kind: "heap", snapshot, page: paging.page },
  );
  const selected = useSelected(data, (row) => row.name);
  if (snapshot < 0) return <NoSnapshot />;
  const info = snapshots[query?.snapshot ?? snapshot];
  if (!data || !query) {
    return error ? null : <Empty title={`Working through ${plural(info.objects, "object")}…`} />;
  }

  const share = (bytes: number) => (
    <Share text={format.bytes(bytes)} part={bytes} whole={data.bytes} />
  );
  return (
    <>
      <PartialSnapshots reasons={info.partial === null ? [] : [["This snapshot", info.partial]]} />
      {info.note && (
        <p class="footnote">
          <Prose text={info.note} />
        </p>
      )}
      <div class="cards">
        <Card
          title="Live heap"
          value={format.bytes(data.bytes)}
          note={[
            info.pid && `in pid ${info.pid}`,
            data.unrooted_bytes && `${format.bytes(data.unrooted_bytes)} with no known root`,
          ]
            .filter(Boolean)
            .join(", ")}
        />
        <Card
          title="Objects"
          value={count(data.objects)}
          note={`of ${plural(data.types, "type")}`}
        />
        {overview.threads.length > 0 && (
          <>
            {" "}
            <Card
              title="Taken at"
              value={format.moment(info.time_us)}
              note={route.range || route.threads ? "the filters do not apply" : "since the start"}
            />
            <Card title="Pause" value={format.time(info.pause_us)} note="to take the snapshot" />
          </>
        )}
      </div>
      <div class="split" style={{ "--side": "42%" }}>
        <Panel
          name="Retained size by type"
          title="Retained size by type"
          tools={
            <>
              {snapshots.length > 1 && (
                <select
                  aria-label="Snapshot"
                  value={snapshot}
                  onChange={(event) => go({ view: event.currentTarget.value })}
                >
                  {snapshots.map(({ pid, time_us }, id) => (
                    <option key={id} value={id}>{`pid ${pid} at ${format.moment(time_us)}`}</option>
                  ))}
                </select>
              )}
              <Search label="Find types" />
            </>
          }
        >
          <Table<HeapType>
            label="Heap types"
            rows={data.rows}
            total={data.count}
            paging={paging}
            isSelected={(row) => row === selected}
            onSelect={(row) => go({ selected: row.name }, "select")}
            columns={[
              typeColumn,
              { title: "Objects", sort: "objects", cell: (row) => count(row.objects) },
              {
                title: "Own size",
                sort: "bytes",
                cell: (row) => format.bytes(row.bytes),
              },
              {
                title: "Retained",
                sort: "retained_bytes",
                cell: (row) => share(row.retained_bytes),
              },
            ]}
          />
          <p class="footnote">
            Retained is what would be freed if these objects were. Types that hold each other count
            the same bytes.
          </p>
        </Panel>
        {selected && <Paths snapshot={query.snapshot} type={selected} />}
      </div>
    </>
  );
}

export function PartialSnapshots({ reasons }: { reasons: [subject: string, because: string][] }) {
  return (
    reasons.length > 0 && (
      <ul class="warnings" aria-label="Notes">
        {reasons.map(([subject, because], at) => (
          <li key={at}>
            {subject} is partial, because {because}. Sizes may be too low, and paths missing.
          </li>
        ))}
      </ul>
    )
  );
}

function NoSnapshot() {
  // If one was asked for, a note says what went wrong.
  const reasons = useProfile().overview.notes.filter((note) => note.includes("snapshot"));
  return (
    <Empty title="No heap snapshot in this recording">
      {reasons.map((note) => (
        <p key={note} class="warnings">
          <Prose text={sentence(note)} />
        </p>
      ))}
      <p>
        A snapshot shows which objects hold the memory of a .NET program, and what keeps them alive.
        It has types, sizes and references, but no contents. The program pauses while it is taken,
        at the end of the recording.
      </p>
      <pre>flarewalk record --heap -- COMMAND</pre>
      <pre>flarewalk record --heap -d 1s -p PID</pre>
    </Empty>
  );
}

function Paths({ snapshot, type }: { snapshot: number; type: HeapType }) {
  const { overview } = useProfile();
  const { data } = useQuery({ kind: "paths", snapshot, type_id: type.id });
  return (
    <Panel
      name="Paths from roots"
      title={<span title={type.name}>What holds {type.name}</span>}
      tools={
        overview.metrics.includes("alloc") && (
          <>
            {overview.no_lines === null && (
              <button onClick={() => go(toAllocatingLine(type.name, overview))}>
                Allocating line
              </button>
            )}
            <button onClick={() => go(toTab("allocations", { selected: type.name }))}>
              Allocations
            </button>
          </>
        )
      }
    >
      <div class="scroll" tabIndex={0}>
        {data?.paths.map((path, at) => (
          <Path key={`${type.id} ${at}`} path={path} open={at < 3} />
        ))}
        {data?.more && <p class="rest">Paths that hold less are left out.</p>}
      </div>
    </Panel>
  );
}

function Path({ path, open }: { path: RootPath; open: boolean }) {
  const { format } = useApp();
  return (
    <details open={open}>
      <summary>
        <b class="root" title={path.root}>
          {path.root}
        </b>
        <small>{plural(path.objects, "object")}</small>
        <b class="figure" title="Retained by these objects">
          {format.bytes(path.retained_bytes)}
        </b>
      </summary>
      <ol class="path" aria-label="Path, from the root">
        {path.steps.flatMap(({ label, name, objects, after_gap }) => [
          after_gap && <li class="hint">more objects</li>,
          <li title={name}>
            {label} {objects > 1 && <small>× {count(objects)}</small>}
          </li>,
        ])}
      </ol>
    </details>
  );
}
