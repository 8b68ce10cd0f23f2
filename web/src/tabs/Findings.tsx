// What is wrong with the program: the evidence, the stack to blame and the usual remedy.
import { useState } from "preact/hooks";
import { useQuery } from "../backend/useQuery";
import { Name, Panel } from "../components/blocks";
import { Prose } from "../components/Caveat";
import { PlaceLink, StackTrace } from "../components/StackTrace";
import { plural, sentence } from "../format";
import { useApp, useProfile } from "../state/context";
import { formatRoute, toTab, type Route, UNFILTERED } from "../state/route";
import type { Finding } from "../wire";

/** A finding is about the whole recording, so its links leave the filters behind. */
export function Findings() {
  const { route } = useApp();
  const { overview } = useProfile();
  const { data } = useQuery({ kind: "findings" });
  if (!data) return null;
  if (data.rows.length === 0) {
    return overview.processes.some((process) => process.runtime_events) ? (
      <p class="no-findings">
        <b>No findings.</b> Locks, exceptions, the GC, the JIT and the thread pool show none of the
        usual problems.
      </p>
    ) : null;
  }
  return (
    <Panel
      name="Findings"
      title={plural(data.rows.length, "finding")}
      tools={(route.range ?? route.threads) && <small>For the whole recording</small>}
    >
      {data.rows.map((finding, at) => (
        <Row key={at} finding={finding} />
      ))}
    </Panel>
  );
}

function Row({ finding }: { finding: Finding }) {
  const { route } = useApp();
  const { overview } = useProfile();
  const [open, setOpen] = useState(false);
  const { trace, blamed, metric } = finding;
  const link = (title: string, change: Partial<Route>) => (
    <a href={formatRoute({ ...route, ...change, ...UNFILTERED })}>{title}</a>
  );
  const ofType = { selected: finding.type_name ?? "" };
  const tabs: Partial<Record<string, [string, Partial<Route>]>> = {
    contended_lock: ["Locks", toTab("locks")],
    exception_flow: ["Exceptions", toTab("exceptions", ofType)],
    gc_pauses: ["Allocations", toTab("allocations", ofType)],
    large_object_churn: ["Allocations", toTab("allocations", ofType)],
    induced_collections: ["GC", toTab("gc", { search: "induced" })],
    heap_growth: overview.snapshots.length > 0 ? ["Heap", toTab("heap")] : ["GC", toTab("gc")],
    native_growth: ["Memory", toTab("memory")],
    near_limit: ["Memory", toTab("memory")],
    fragmented_heap: ["Memory", toTab("memory")],
    event_leak: ["Heap", toTab("heap", { ...ofType, search: ofType.selected })],
    jit_startup: ["JIT", toTab("jit")],
    sync_over_async: ["Timeline", toTab("timeline")],
  };
  const tab = tabs[finding.kind];
  const culprit = trace && blamed !== null ? trace.frames[blamed] : undefined;
  const place = trace && blamed !== null ? trace.sites[blamed].place : null;

  return (
    <article class="finding" aria-label={finding.title}>
      <div>
        <h3>
          {finding.title}
          {overview.processes.length > 1 && <small> in pid {finding.pid}</small>}
        </h3>
        <p>
          <Prose text={finding.evidence} />
        </p>
        {culprit && (
          <p class="culprit">
            <Name label={culprit} method={null} />
            {place && <PlaceLink method={culprit.id} {...{ place, metric }} also={UNFILTERED} />}
          </p>
        )}
      </div>
      <div>
        <p class="remedy">
          <Prose text={sentence(finding.remedy)} />
        </p>
        <p class="toolbar">
          {trace && (
            <button class="menu" aria-expanded={open} onClick={() => setOpen(!open)}>
              Stack
            </button>
          )}
          {tab && link(...tab)}
          {link("Flame graph", toTab("flame", { metric, search: culprit?.name ?? "" }))}
        </p>
      </div>
      {open && trace && <StackTrace trace={trace} metric={metric} also={UNFILTERED} />}
    </article>
  );
}
