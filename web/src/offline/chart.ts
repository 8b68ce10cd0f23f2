// One thread's stacks in order of time, with no more boxes across than the page has pixels.
import type { Chart } from "../wire";
import { isForeign, labelOf, LabelTable, NO_STACK } from "./labels";
import type { Selection } from "./selection";
import { stacksOf, walk } from "./traces";

const MAX_DEPTH = 500;
export const MAX_SEAM_US = 250_000;

function draft(selection: Selection, buckets: number) {
  const table = new LabelTable();
  const chart: Chart = {
    labels: table.labels,
    label: [],
    depth: [],
    start_us: [],
    duration_us: [],
    merged: [],
    mark: [],
    too_deep: false,
  };
  return {
    chart,
    table,
    pixel: (selection.end - selection.start) / Math.max(buckets, 1),
    endOf: (at: number) => chart.start_us[at] + chart.duration_us[at],
    extend: (at: number, end: number) => (chart.duration_us[at] = end - chart.start_us[at]),
    push: (label: number, depth: number, start: number, duration: number) => {
      chart.depth.push(depth);
      chart.start_us.push(start);
      chart.duration_us.push(duration);
      chart.merged.push(false);
      chart.mark.push(null);
      return chart.label.push(label) - 1;
    },
  };
}

function stacksByPixel({ data, start }: Selection, thread: number, buckets: number, pixel: number) {
  const pixelAfter = (us: number) =>
    Math.min(Math.max(Math.ceil((us - start) / pixel - 0.5), 0), buckets);
  const pixels = Array<{ time: number; end: number; stack: number } | null>(buckets).fill(null);
  let following: (typeof pixels)[number] = null;
  for (const [time, of, stack, , , wall] of data.samples) {
    if (of !== thread) continue;
    const sample = { time, end: time + wall, stack };
    for (let at = pixelAfter(time), last = pixelAfter(sample.end); at < last; at++) {
      if (sample.end < (pixels[at]?.end ?? Infinity)) pixels[at] = sample;
    }
    if (pixelAfter(time) === buckets && time < (following?.time ?? Infinity)) following = sample;
  }
  for (let at = buckets - 1; at >= pixelAfter(data.overview.threads[thread].start_us); at--) {
    if (following && following.time - (start + (at + 0.5) * pixel) > MAX_SEAM_US) following = null;
    following = pixels[at] ??= following;
  }
  return pixels.map((sample) => sample?.stack ?? null);
}

export function sampledChart(
  selection: Selection,
  thread: number,
  ownCode: boolean,
  foldTasks: boolean,
  buckets: number,
): Chart {
  const { data } = selection;
  const { chart, table, pixel, extend, push } = draft(selection, buckets);
  const stacks = pixel > 0 ? stacksByPixel(selection, thread, buckets, pixel) : [];
  const entries = stacksOf(data, foldTasks);
  const open: number[] = [];
  for (let next = 0; next < stacks.length;) {
    const [stack, start] = [stacks[next], selection.start + next * pixel];
    while (stacks[next] === stack) next++;
    const end = selection.start + next * pixel;
    const path = walk(entries, stack ?? 0)
      .reverse()
      .map((id) => ({ frame: data.frames[entries[id][1]], mark: entries[id][2] }))
      .filter(
        ({ frame }, depth, all) =>
          !(ownCode && depth > 0 && isForeign(frame) && isForeign(all[depth - 1].frame)),
      );
    if (stack === 0) path.push({ frame: labelOf(data, NO_STACK), mark: null });
    chart.too_deep ||= path.splice(MAX_DEPTH).length > 0;
    path.forEach(({ frame, mark }, depth) => {
      const label = table.place(frame);
      if (depth < open.length && chart.label[open[depth]] === label) {
        extend(open[depth], end);
        if (chart.mark[open[depth]] !== mark) chart.mark[open[depth]] = null;
      } else {
        open.splice(depth, Infinity, push(label, depth, start, end - start));
        chart.mark[open[depth]] = mark;
      }
    });
    open.length = path.length;
  }
  return chart;
}

export function tracedChart(selection: Selection, thread: number, buckets: number): Chart {
  const { stacks, frames, call_spans } = selection.data;
  const { chart, table, pixel, endOf, extend, push } = draft(selection, buckets);
  const inRange = (ns: number, length: number) =>
    selection.overlap(Math.floor(ns / 1000), Math.floor(length / 1000) + 1) !== null;
  const spans = call_spans.filter(
    ([ns, length, of, stack]) => of === thread && stack !== 0 && inRange(ns, length),
  );
  const depths = [-1];
  for (const [parent] of stacks.slice(1)) depths.push(depths[parent] + 1);

  const lastShort = new Map<number, number>();
  for (const [ns, length, , stack] of spans.sort((a, b) => a[0] - b[0])) {
    const depth = depths[stack];
    chart.too_deep ||= depth >= MAX_DEPTH;
    if (depth >= MAX_DEPTH) continue;
    const label = table.place(frames[stacks[stack][1]]);
    const [start, duration] = [ns / 1000, length / 1000];
    const last = lastShort.get(depth);
    const follows = last !== undefined && duration < pixel && start - endOf(last) < pixel;
    if (follows && chart.label[last] === label) {
      extend(last, start + duration);
      chart.merged[last] = true;
    } else if (!follows || start - chart.start_us[last] >= pixel) {
      lastShort.set(depth, push(label, depth, start, duration));
      if (duration >= pixel) lastShort.delete(depth);
    }
  }
  return chart;
}
