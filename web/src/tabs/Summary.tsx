import { useQuery } from "../backend/useQuery";
import {
  ActivityChart,
  asMarks,
  BUCKETS,
  peak,
  rangeOf,
  tracksOf,
} from "../components/ActivityChart";
import { Card, Legend, Panel, Share } from "../components/blocks";
import { Prose } from "../components/Caveat";
import { methodColumn, typeColumn } from "../components/columns";
import { useSelection } from "../components/controls";
import { Table, topRows } from "../components/Table";
import { Facts } from "../components/Tooltip";
import { commandLine, count, length, localTime, percent, plural, sentence, sum } from "../format";
import { METRICS } from "../metrics";
import { CATEGORIES, categoryColour } from "../palette";
import { useApp, useProfile } from "../state/context";
import { go, toTab } from "../state/route";
import type { Activity, Gap, Methods, Metric, Overview, ProcessInfo } from "../wire";
import { Findings } from "./Findings";

const TOP_ROWS = 25;

export function Summary() {
  const { theme, format } = useApp();
  const { overview, filter, whole } = useProfile();
  const { data } = useQuery({ kind: "activity", filter, buckets: BUCKETS });
  const all = data && tracksOf(data, theme, format);
  const managed = overview.processes.some((process) => process.runtime_events);
  const tracks = all && [
    ...(overview.metrics.includes("alloc") ? [all.alloc] : [all.cpu]),
    ...(peak(all.heap) ? [all.heap] : []),
    ...(managed ? [asMarks(all.pauses), asMarks(all.exceptions)] : []),
  ];
  return (
    <>
      <Warnings overview={overview} />
      <Findings />
      <Totals activity={data} managed={managed} />
      <Categories />
      <div class="summary-grid">
        <Panel name="Over time" title="Over time">
          {data && tracks && (
            <ActivityChart
              label="Activity over time"
              tracks={tracks}
              range={rangeOf(data)}
              whole={whole}
            />
          )}
        </Panel>
        <Panel name="Recording" title="Recording">
          <div class="scroll padded" tabIndex={0}>
            <Facts facts={facts(overview)} />
          </div>
        </Panel>
        <TopMethods />
        <TopTypes />
      </div>
    </>
  );
}

function Warnings({ overview }: { overview: Overview }) {
  // That allocations are estimates is said beside their figures; it is no cause for alarm.
  const routine = overview.caveats.filter(([, text]) => text.includes("estimated from samples"));
  const notes = overview.notes.filter((note) => !routine.some(([, text]) => text === note));
  const lost = overview.losses.map(([what, lost]) => `${count(lost)} ${what}`).join(", ");
  if (lost) notes.unshift(`Lost while recording: ${lost}. Figures may be too low.`);
  return (
    notes.length > 0 && (
      <ul class="warnings" aria-label="Notes">
        {notes.map((note) => (
          <li key={note}>
            <Prose text={`${sentence(note)} `} />
          </li>
        ))}
      </ul>
    )
  );
}

function Totals({ activity, managed }: { activity?: Activity; managed: boolean }) {
  const { format, route } = useApp();
  const { overview, range, whole } = useProfile();
  const within = (from: number, to: number) =>
    Math.max(Math.min(to, range.to) - Math.max(from, range.from), 0);
  const missing = sum(overview.gaps.map((gap) => within(gap.start_us, gap.end_us)));
  const duration = Math.max(within(whole.from, whole.to) - missing, 1);
  const estimated = overview.caveats.some(([metric]) => metric === "alloc");
  const card = (
    title: string,
    recorded: boolean,
    figures: (activity: Activity) => [string, string],
  ) => {
    const [value, note] = !recorded
      ? ["–", "not recorded"]
      : activity
        ? figures(activity)
        : ["…", ""];
    return <Card title={title} value={value} note={note} />;
  };
  return (
    <div class="cards">
      <Card
        title="Duration"
        value={format.time(duration)}
        note={
          route.range
            ? `of ${format.time(whole.to - whole.from)}`
            : plural(overview.threads.length, "thread")
        }
      />
      {card("CPU time", true, (a) => [
        format.time(sum(a.cpu_us)),
        `${(sum(a.cpu_us) / duration).toFixed(2)} cores on average`,
      ])}
      {card("GC pauses", managed, (a) => [
        format.time(sum(a.pause_us)),
        `${percent(a.pause_percent, 100)}, ${plural(a.collections, "collection")}`,
      ])}
      {card(
        estimated ? "Allocated (estimate)" : "Allocated",
        overview.metrics.includes("alloc"),
        (a) => [format.bytes(sum(a.alloc_bytes)), plural(a.objects, "object")],
      )}
      {card("Exceptions", managed, (a) => [
        count(sum(a.exceptions)),
        `${((sum(a.exceptions) / duration) * 1e6).toFixed(1)} a second`,
      ])}
      {card("Lock waits", managed, (a) => [format.time(sum(a.lock_us)), "over all threads"])}
      {card("JIT time", managed, (a) => [
        format.time(sum(a.jit_us)),
        plural(a.compilations, "compilation"),
      ])}
    </div>
  );
}

function Categories() {
  const { theme, format } = useApp();
  const { data } = useQuery({ kind: "categories", filter: useProfile().filter });
  if (!data || data.length < 2) return null;
  const total = sum(data.map(([, us]) => us));
  return (
    <section class="categories" aria-label="CPU time by category">
      <div>
        {data.map(([category, us]) => (
          <i
            key={category}
            title={`${CATEGORIES[category].title}: ${format.time(us)}`}
            style={{ flexGrow: us, background: categoryColour(category, theme) }}
          />
        ))}
      </div>
      <Legend
        items={data.map(([category, us]) => [
          `${CATEGORIES[category].title} ${percent(us, total)}`,
          categoryColour(category, theme),
        ])}
      />
    </section>
  );
}

const STOPS: Partial<Record<number, string>> = {
  130: "stopped by Ctrl-C",
  143: "stopped by SIGTERM",
};

const ENGINES: Partial<Record<string, string>> = {
  cpu_timer: "CPU timer",
  perf_events: "perf events",
  safepoint: "safepoints (biased)",
  unknown: "imported",
};

function facts(overview: Overview): [string, string][] {
  const { processes, samples, broken_samples, exit_code } = overview;
  const each = (text: (process: ProcessInfo) => string) =>
    [...new Set(processes.map(text))].join(", ");
  const started = new Date((overview.started_unix_us + overview.from_us) / 1000);
  const gap = ({ start_us, end_us, restarted }: Gap) =>
    `${length(end_us - start_us)} from ${localTime(overview.started_unix_us + start_us)}${restarted ? ", then a restart" : ""}`;
  const ending = overview.attached
    ? "attached"
    : exit_code !== null && (STOPS[exit_code] ?? `exit code ${exit_code}`);
  const list = (...parts: (string | false)[]) => parts.filter(Boolean).join(" · ");
  const all: [string, string][] = [
    ["Command", commandLine(overview.command, overview.platform.startsWith("windows"))],
    [
      "Runtime",
      list(
        each((p) =>
          p.runtime_version ? `.NET ${p.runtime_version}` : p.engine === "unknown" ? "" : "native",
        ),
        overview.platform,
        overview.cores > 0 && plural(overview.cores, "core"),
      ),
    ],
    [
      "Process",
      list(
        processes.length === 1 ? `pid ${processes[0].pid}` : plural(processes.length, "process"),
        ending,
      ),
    ],
    [
      "Started",
      overview.started_unix_us
        ? started.toLocaleString([], { dateStyle: "medium", timeStyle: "medium" })
        : "",
    ],
    ["Gaps", list(...overview.gaps.map(gap))],
    [
      "Sampling",
      list(
        each(
          (p) => (ENGINES[p.engine] ?? p.engine) + (p.rate_hz ? ` at ${count(p.rate_hz)} Hz` : ""),
        ),
        plural(samples, "sample"),
      ),
    ],
    [
      "Allocations",
      list(
        each((p) => p.allocation_mode),
        overview.live && "survivors tracked",
      ),
    ],
    ["Traced calls", overview.call_patterns.join(", ")],
    [
      "Lost",
      list(
        overview.losses.map(([what, lost]) => `${count(lost)} ${what}`).join(", ") || "nothing",
        broken_samples > 0 && `${percent(broken_samples, samples)} of stacks incomplete`,
      ),
    ],
    ["Profiling", overview.profiling ?? ""],
    ["Recorder", overview.recorder],
  ];
  return all.filter(([, value]) => value);
}

function TopMethods() {
  const { overview } = useProfile();
  const selection = useSelection(overview.metrics.at(0) ?? "cpu");
  const { data } = useQuery({
    kind: "methods",
    selection,
    page: topRows("own", TOP_ROWS),
    min_share: 0,
  });
  const { metric } = selection;
  return (
    <Panel name="Top methods" title={`Top methods: ${METRICS[metric].title}`}>
      {data && (
        <TopMethodsTable
          methods={data}
          metric={metric}
          onOpen={(id) => go(toTab("methods", { metric, selected: String(id) }))}
        />
      )}
    </Panel>
  );
}

export function TopMethodsTable({
  methods,
  metric,
  onOpen,
}: {
  methods: Methods;
  metric: Metric;
  onOpen?: (id: number) => void;
}) {
  const show = useApp().format.metric(metric);
  return (
    <Table
      label="Top methods"
      rows={methods.rows.filter((row) => row.own > 0)}
      none="No samples."
      onOpen={onOpen && ((row) => onOpen(row.label.id))}
      columns={[
        methodColumn,
        {
          title: "Self",
          cell: (row) => <Share text={show(row.own)} part={row.own} whole={methods.total} />,
        },
        { title: "Total", cell: (row) => show(row.total) },
      ]}
    />
  );
}

function TopTypes() {
  const { format } = useApp();
  const { overview, filter } = useProfile();
  const { data } = useQuery({ kind: "types", filter, page: topRows("bytes", TOP_ROWS) });
  return (
    <Panel name="Top types" title="Top types: Allocated bytes">
      {data && (
        <Table
          label="Top types"
          rows={data.rows}
          none={
            overview.metrics.includes("alloc")
              ? "Nothing was allocated in this selection."
              : METRICS.alloc.absent
          }
          onOpen={(row) => go(toTab("allocations", { selected: row.name }))}
          columns={[
            typeColumn,
            {
              title: "Bytes",
              cell: (row) => (
                <Share text={format.bytes(row.bytes)} part={row.bytes} whole={data.bytes} />
              ),
            },
            { title: "Objects", cell: (row) => count(row.objects) },
          ]}
        />
      )}
    </Panel>
  );
}
