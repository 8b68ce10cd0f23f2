// A process's resident memory by part, over time and beside its container's limit.
import { useQuery } from "../backend/useQuery";
import { Card, Panel, Share } from "../components/blocks";
import { Empty, NothingSelected } from "../components/Empty";
import { Table } from "../components/Table";
import { AXIS_HEIGHT, drawAxis, TimePlot, type Plot } from "../components/TimePlot";
import { Facts } from "../components/Tooltip";
import { percent, sum } from "../format";
import { SMALL_FONT, type Theme } from "../palette";
import { useApp, useProfile } from "../state/context";
import { go, toTab } from "../state/route";
import type { ProcessMemory } from "../wire";

/** In the order of the parts. */
const COLOURS = [
  "heap",
  "jit",
  "lock",
  "cpu",
  "queued",
  "gc",
  "alloc",
  "waiting",
  "blocked",
] as const;
/** A limit that is further off would flatten the chart. */
const NEAR_LIMIT = 3;

export function Memory() {
  const { route, format, theme } = useApp();
  const { overview, filter, whole, range } = useProfile();
  const { data } = useQuery({ kind: "memory", filter });
  if (!overview.has_memory) {
    return (
      <Empty title="Memory is not divided into parts in this recording">
        <p>Flarewalk does that with no flag, for a program that runs for over 0.1 s.</p>
      </Empty>
    );
  }
  if (!data) return null;
  const process =
    data.processes.find(({ pid }) => String(pid) === route.view) ?? data.processes.at(0);
  if (!process) return <NothingSelected />;

  const { readings, limit_bytes, container_bytes } = process;
  const [first, last] = [readings[0], readings[readings.length - 1]];
  const resident = sum(last.parts);
  const peak = Math.max(...readings.map(({ parts }) => sum(parts)));
  const parts = data.part_names
    .map((name, at) => ({
      name,
      at,
      bytes: last.parts[at],
      change: last.parts[at] - first.parts[at],
    }))
    .filter(({ at }) => readings.some((reading) => reading.parts[at] > 0))
    .reverse();
  const signed = (bytes: number) =>
    bytes ? `${bytes > 0 ? "+" : "−"}${format.bytes(Math.abs(bytes))}` : "–";
  const describe = (us: number) => {
    const near = readings.reduce((a, b) =>
      Math.abs(a.time_us - us) < Math.abs(b.time_us - us) ? a : b,
    );
    return (
      <>
        <strong>{`${format.bytes(sum(near.parts))} at ${format.moment(near.time_us)}`}</strong>
        <Facts facts={parts.map(({ name, at }) => [name, format.bytes(near.parts[at])])} />
      </>
    );
  };
  return (
    <>
      <div class="cards">
        <Card
          title="Resident"
          value={format.bytes(resident)}
          note={`at ${format.moment(last.time_us)}`}
        />
        <Card
          title="Change"
          value={signed(resident - sum(first.parts))}
          note={`since ${format.moment(first.time_us)}`}
        />
        <Card title="Peak" value={format.bytes(peak)} />
        <Card
          title="Container's limit"
          value={limit_bytes === null ? "None" : format.bytes(limit_bytes)}
          note={limit_bytes === null ? "" : `${percent(container_bytes ?? 0, limit_bytes)} used`}
        />
      </div>
      <div class="panel band tall">
        <TimePlot
          label="Resident memory by part"
          shown={range}
          whole={whole}
          draw={(plot) => {
            drawAxis(plot, theme, format);
            drawParts(plot, process, peak, theme, format.bytes);
          }}
          describe={describe}
        />
      </div>
      <div class="split" style={{ "--side": "42%" }}>
        <Panel
          name="Parts"
          title="Parts"
          tools={
            <>
              {data.processes.length > 1 && (
                <select
                  aria-label="Process"
                  value={process.pid}
                  onChange={(event) => go({ view: event.currentTarget.value })}
                >
                  {data.processes.map(({ pid }, at) => (
                    <option key={at} value={pid}>{`pid ${pid}`}</option>
                  ))}
                </select>
              )}
              <button onClick={() => go(toTab("flame", { metric: "native_live" }))}>
                Who called malloc
              </button>
              <button onClick={() => go(toTab("heap"))}>Who holds objects</button>
            </>
          }
        >
          <Table
            label="Parts"
            rows={parts}
            columns={[
              {
                title: "Part",
                text: true,
                cell: ({ name, at }) => (
                  <>
                    <span aria-hidden style={{ color: theme[COLOURS[at]] }}>
                      ■
                    </span>{" "}
                    {name}
                  </>
                ),
              },
              {
                title: "Resident",
                cell: ({ bytes }) => (
                  <Share text={format.bytes(bytes)} part={bytes} whole={resident} />
                ),
              },
              { title: "Change", cell: ({ change }) => signed(change) },
            ]}
          />
        </Panel>
        {process.generations.length > 0 && (
          <Panel name="GC heap" title="GC heap">
            <Table
              label="Generations"
              rows={process.generations}
              columns={[
                { title: "Generation", text: true, cell: ([name]) => name },
                { title: "Used", cell: ([, used]) => format.bytes(used) },
                {
                  title: "Committed",
                  cell: ([, , committed]) => format.bytes(committed),
                },
              ]}
            />
          </Panel>
        )}
      </div>
    </>
  );
}

function drawParts(
  { context, x, width, height }: Plot,
  { readings, limit_bytes }: ProcessMemory,
  peak: number,
  theme: Theme,
  show: (bytes: number) => string,
) {
  const limit = limit_bytes !== null && limit_bytes <= peak * NEAR_LIMIT ? limit_bytes : null;
  const most = Math.max(limit ?? peak, peak, 1);
  const y = (bytes: number) => height - (bytes / most) * (height - AXIS_HEIGHT - 18);
  // Each is drawn with all below it, and then covered by those.
  for (let count: number = COLOURS.length; count > 0; count--) {
    const tops = readings.map(({ time_us, parts }) => [x(time_us), y(sum(parts.slice(0, count)))]);
    const [left, right] = [tops[0][0], Math.max(tops[tops.length - 1][0], tops[0][0] + 3)];
    context.beginPath();
    context.moveTo(left, height);
    for (const [across, top] of tops) context.lineTo(across, top);
    context.lineTo(right, tops[tops.length - 1][1]);
    context.lineTo(right, height);
    context.fillStyle = theme[COLOURS[count - 1]];
    context.fill();
  }
  context.font = SMALL_FONT;
  context.fillStyle = limit === null ? theme.muted : theme.exception;
  context.fillRect(0, Math.round(y(limit ?? peak)), width, 1);
  context.fillText(
    `${limit === null ? "peak" : "limit"} ${show(limit ?? peak)}`,
    4,
    y(limit ?? peak) - 4,
  );
}
