// The choice of threads and processes that filters every tab.
import { useMemo, useState } from "preact/hooks";
import { useQuery } from "../backend/useQuery";
import { count, matcher, plural, threadName } from "../format";
import { useApp, useProfile } from "../state/context";
import { go } from "../state/route";
import type { Overview } from "../wire";
import { Dialog } from "./Dialog";

const MAX_LISTED = 300;

/** The ids of the threads, busiest first. */
export function byCpu({ threads }: Overview): number[] {
  return threads.map((_, id) => id).sort((a, b) => threads[b].cpu_us - threads[a].cpu_us);
}

export function ThreadPicker() {
  const { route } = useApp();
  const { overview } = useProfile();
  const [open, setOpen] = useState(false);
  const all = plural(overview.threads.length, "thread");
  return (
    <>
      <button
        class={route.threads ? "chip menu" : "menu"}
        aria-haspopup="dialog"
        onClick={() => setOpen(true)}
      >
        {route.threads ? `${count(route.threads.length)} of ${all}` : "All threads"}
      </button>
      {open && (
        <Dialog label="Threads" onClose={() => setOpen(false)}>
          <ThreadList />
        </Dialog>
      )}
    </>
  );
}

function ThreadList() {
  const { route, format } = useApp();
  const { overview, filter } = useProfile();
  const { threads, processes } = overview;
  const [search, setSearch] = useState("");
  const ids = useMemo(() => byCpu(overview), [overview]);
  // Those that lived during the range, busiest first.
  const { data } = useQuery({ kind: "threads", filter: { ...filter, threads: null } });
  const cpu = new Map(data);
  const chosen = new Set(route.threads ?? ids);
  const matches = matcher(search);
  const found = [...cpu.keys()].filter((id) =>
    matches(`${threadName(threads[id])} ${threads[id].os_id}`),
  );

  const choose = (next: number[]) => go({ threads: next.length === ids.length ? null : next });
  const row = (group: number[], title: string, detail: string, heading = false) => {
    const on = group.filter((id) => chosen.has(id)).length;
    const toggle = () => {
      group.forEach((id) => (on === group.length ? chosen.delete(id) : chosen.add(id)));
      choose([...chosen]);
    };
    return (
      <div class={heading ? "choice heading" : "choice"} key={heading ? "process" : group[0]}>
        <label>
          <input
            type="checkbox"
            checked={on === group.length}
            indeterminate={on > 0 && on < group.length}
            onChange={toggle}
          />
          <span title={title}>{title}</span>
          <small>{detail}</small>
        </label>
        <span class="figure">
          {format.time(group.reduce((sum, id) => sum + (cpu.get(id) ?? 0), 0))}
        </span>
        <button aria-label={`Only ${title} ${detail}`} onClick={() => choose(group)}>
          Only
        </button>
      </div>
    );
  };

  return (
    <>
      <div class="toolbar">
        <input
          type="search"
          aria-label="Find threads"
          placeholder="Find threads"
          value={search}
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
        <button onClick={() => choose(search ? found : ids)}>
          {search ? "Only these" : "All"}
        </button>
        <button onClick={() => choose([])}>None</button>
      </div>
      <div class="choices">
        {processes.map((process, index) => {
          const own = found.filter((id) => threads[id].process === index);
          const title = process.name;
          return (
            own.length > 0 && (
              <section key={index}>
                {row(own, title, `pid ${process.pid}`, true)}
                {own
                  .slice(0, MAX_LISTED)
                  .map((id) => row([id], threadName(threads[id]), String(threads[id].os_id)))}
                {own.length > MAX_LISTED && (
                  <p class="rest">and {count(own.length - MAX_LISTED)} more; search to find them</p>
                )}
              </section>
            )
          );
        })}
        {data && found.length === 0 && <p class="rest">No thread matches.</p>}
        {data && route.range && (
          <p class="rest">Threads and CPU times are those of the time range.</p>
        )}
      </div>
    </>
  );
}
