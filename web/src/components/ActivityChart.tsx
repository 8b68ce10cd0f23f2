// Charts of a recording's activity over time, one track under another.
import { count, type Formats } from "../format";
import { SMALL_FONT, type Theme } from "../palette";
import { useApp } from "../state/context";
import type { Range } from "../state/route";
import type { Activity } from "../wire";
import { AXIS_HEIGHT, drawAxis, TimePlot, type Plot } from "./TimePlot";
import { Facts } from "./Tooltip";

export const BUCKETS = 240;

export interface Track {
  title: string;
  colour: string;
  /** One for each bucket; null where there is no reading. */
  values: (number | null)[];
  /** For a line: the value at the end of each bucket, `values` being the most. */
  ends?: (number | null)[];
  show: (value: number) => string;
  /** Marks take one thin row, and show only where something happened and roughly how much. */
  shape: "bars" | "line" | "marks";
}

export function tracksOf(activity: Activity, theme: Theme, format: Formats) {
  const bucketUs = (activity.to_us - activity.from_us) / activity.cpu_us.length;
  const heap = (part: 0 | 1) => activity.heap_bytes.map((sizes) => sizes?.[part] ?? null);
  const cores = (us: number) => `${(us / bucketUs).toFixed(2)} cores`;
  const rate = (bytes: number) => `${format.bytes((bytes / bucketUs) * 1e6)}/s`;
  const track = (
    title: string,
    colour: string,
    values: Track["values"],
    show: Track["show"],
  ): Track => ({
    title,
    colour,
    values,
    show,
    shape: "bars",
  });
  return {
    cpu: track("CPU", theme.cpu, activity.cpu_us, cores),
    alloc: track("Allocation", theme.alloc, activity.alloc_bytes, rate),
    heap: {
      ...track("Heap size", theme.heap, heap(0), format.bytes),
      ends: heap(1),
      shape: "line",
    },
    pauses: track("GC pauses", theme.gc, activity.pause_us, format.time),
    exceptions: track("Exceptions", theme.exception, activity.exceptions, count),
    jit: track("JIT time", theme.jit, activity.jit_us, format.time),
    waits: track("Waits", theme.lock, activity.wait_us, format.time),
    locks: track("Lock waits", theme.lock, activity.lock_us, format.time),
  } satisfies Record<string, Track>;
}

export const asMarks = (track: Track): Track => ({ ...track, shape: "marks" });
export const peak = (track: Track) =>
  track.values.reduce<number>((most, value) => Math.max(most, value ?? 0), 0);
export const rangeOf = (answer: { from_us: number; to_us: number }): Range => ({
  from: answer.from_us,
  to: answer.to_us,
});

/** Draws `track`, whose buckets cover `range`, between two heights. */
export function drawTrack(
  { context, x }: Plot,
  track: Track,
  range: Range,
  top: number,
  bottom: number,
) {
  const most = peak(track) || 1;
  const edge = (bucket: number) =>
    x(range.from + ((range.to - range.from) * bucket) / track.values.length);
  const y = (value: number) => bottom - Math.max((value / most) * (bottom - top), 1);
  context.fillStyle = context.strokeStyle = track.colour;
  if (track.shape === "line") {
    const points = track.values.flatMap((value, bucket) =>
      value === null ? [] : [{ bucket, value }],
    );
    if (points.length === 0) return;
    context.beginPath();
    for (const { bucket, value } of points) {
      context.lineTo(edge(bucket + 0.5), y(value));
      context.lineTo(edge(bucket + 0.5), y(track.ends?.[bucket] ?? value));
    }
    context.lineWidth = 1.2;
    context.lineJoin = "round";
    context.stroke();
    context.lineTo(edge(points[points.length - 1].bucket + 0.5), bottom);
    context.lineTo(edge(points[0].bucket + 0.5), bottom);
    context.globalAlpha = 0.14;
    context.fill();
  } else {
    track.values.forEach((value, bucket) => {
      if (!value) return;
      const left = Math.round(edge(bucket));
      const width = Math.max(Math.round(edge(bucket + 1)) - left, 1);
      const marks = track.shape === "marks";
      const from = marks ? top : y(value);
      context.globalAlpha = marks ? 0.45 + (0.55 * value) / most : 0.9;
      context.fillRect(left, from, marks ? Math.max(width - 1, 1) : width, bottom - from);
    });
  }
  context.globalAlpha = 1;
}

export function TrackFacts({ tracks, range, us }: { tracks: Track[]; range: Range; us: number }) {
  const { format } = useApp();
  const share = (us - range.from) / (range.to - range.from);
  const facts = tracks.map(({ title, values, ends, show }): [string, string] => {
    const bucket = Math.floor(share * values.length);
    const value =
      values[bucket] ?? ends?.findLast((end, at) => at < bucket && end !== null) ?? null;
    return [title, value === null ? "–" : show(value)];
  });
  return (
    <>
      <strong>{format.moment(us, (range.to - range.from) / BUCKETS)}</strong>
      <Facts facts={facts} />
    </>
  );
}

const MARKS_HEIGHT = 17;

interface Props {
  label: string;
  tracks: Track[];
  /** What the tracks' buckets cover. */
  range: Range;
  whole?: Range;
}

export function ActivityChart({ label, tracks, range, whole }: Props) {
  const { theme, format, route } = useApp();
  const marks = tracks.filter((track) => track.shape === "marks").length;
  const draw = (plot: Plot) => {
    drawAxis(plot, theme, format);
    const tall = (plot.height - AXIS_HEIGHT - marks * MARKS_HEIGHT) / (tracks.length - marks);
    let bottom = AXIS_HEIGHT;
    plot.context.font = SMALL_FONT;
    for (const track of tracks) {
      const top = bottom;
      bottom += track.shape === "marks" ? MARKS_HEIGHT : tall;
      plot.context.fillStyle = theme.grid;
      plot.context.fillRect(0, Math.round(top), plot.width, 1);
      drawTrack(plot, track, range, top + 5, bottom - (track.shape === "marks" ? 4 : 0));
    }
  };
  return (
    <div class="chart">
      <div class="chart-titles" style={{ paddingTop: AXIS_HEIGHT }}>
        {tracks.map((track) => (
          <div
            key={track.title}
            style={{ flex: track.shape === "marks" ? `0 0 ${MARKS_HEIGHT}px` : "1 1 0" }}
          >
            {track.title}
            {track.shape !== "marks" && <small>peak {track.show(peak(track))}</small>}
          </div>
        ))}
      </div>
      <TimePlot
        label={label}
        shown={whole ? (route.range ?? whole) : range}
        whole={whole}
        draw={draw}
        describe={(us) => <TrackFacts tracks={tracks} range={range} us={us} />}
      />
    </div>
  );
}
