// What stands in place of data: why there is none, and how to get some.
import type { ComponentChildren } from "preact";
import { METRICS } from "../metrics";
import { useApp, useProfile } from "../state/context";
import { go, UNFILTERED } from "../state/route";
import type { Metric } from "../wire";

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function MetricAbsent({ metric }: { metric: Metric }) {
  const { overview } = useProfile();
  const { title, absent, command } = METRICS[metric];
  if (metric === "lock") return <EventsAbsent what="contended locks" />;
  if (metric === "exceptions") return <EventsAbsent what="exceptions" />;
  return (
    <Empty title={`No ${metric === "cpu" ? title : title.toLowerCase()} in this recording`}>
      {metric === "live" && overview.live && <p>No sampled object outlived a collection.</p>}
      <p>{absent}</p>
      <pre>{command}</pre>
    </Empty>
  );
}

/** For what the runtime reports with no flag. */
export function EventsAbsent({ what }: { what: string }) {
  const { overview } = useProfile();
  const watched = overview.processes.some((process) => process.runtime_events);
  return (
    <Empty title={`No ${what} in this recording`}>
      <p>
        {watched
          ? "They were being recorded, and there were none. They need no flag:"
          : "They come from the .NET runtime, which reported no events here. For a .NET program they need no flag:"}
      </p>
      <pre>flarewalk record -- COMMAND</pre>
    </Empty>
  );
}

export function NothingSelected() {
  const { route } = useApp();
  const filtered =
    route.range !== null ||
    route.threads !== null ||
    route.endpoint !== "" ||
    route.request !== null;
  return (
    <Empty title={filtered ? "Nothing in this selection" : "Nothing to show"}>
      {filtered && <p>The filters leave none of this.</p>}
      {filtered && <button onClick={() => go(UNFILTERED)}>Clear the filters</button>}
    </Empty>
  );
}
