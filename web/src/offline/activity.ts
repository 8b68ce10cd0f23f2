// Everything that is charted over time.
import { sum } from "../format";
import type { Activity, Metric } from "../wire";
import { before, type Selection } from "./selection";

/** At most `buckets` equal steps of whole microseconds that cover the range. */
export class Steps {
  readonly from_us: number;
  readonly to_us: number;
  readonly length: number;
  private step: number;

  constructor(
    private selection: Selection,
    buckets: number,
  ) {
    const duration = Math.max(selection.end - selection.start, 1);
    this.step = Math.ceil(duration / Math.max(buckets, 1));
    this.length = Math.ceil(duration / this.step);
    this.from_us = selection.start;
    this.to_us = this.from_us + this.step * this.length;
  }

  of = (time: number) =>
    Math.min(Math.floor(Math.max(time - this.from_us, 0) / this.step), this.length - 1);

  /** Puts each value in the step of its time. */
  sums(events: [time: number, value: number][]): number[] {
    const values = Array<number>(this.length).fill(0);
    for (const [time, value] of events) values[this.of(time)] += value;
    return values;
  }

  /** Spreads each of a metric's values over the steps that it lasted. */
  series(metric: Metric): number[] {
    const values = this.sums([]);
    this.selection.weigh(metric, (weight) => {
      const last = this.of(weight.time + weight.duration);
      let given = 0;
      for (let step = this.of(weight.time); step < last; step++) {
        const due = before(weight, this.from_us + (step + 1) * this.step);
        values[step] += due - given;
        given = due;
      }
      values[last] += weight.value - given;
    });
    return values;
  }
}

export function activity(selection: Selection, buckets: number): Activity {
  const steps = new Steps(selection, buckets);
  const [collections, compilations] = [selection.collections(), selection.compilations()];
  return {
    from_us: steps.from_us,
    to_us: steps.to_us,
    cpu_us: steps.series("cpu"),
    alloc_bytes: steps.series("alloc"),
    heap_bytes: heap(selection, steps),
    pause_us: steps.sums(collections.flatMap(({ pauses }) => pauses)),
    exceptions: steps.series("exceptions"),
    jit_us: steps.sums(compilations.map((row) => [row.time_us, row.duration_us])),
    lock_us: steps.series("lock"),
    wait_us: steps.series("wait"),
    collections: collections.length,
    compilations: compilations.length,
    objects: sum(selection.threadTotals("objects")),
  };
}

function heap({ data, hasThread }: Selection, steps: Steps): Activity["heap_bytes"] {
  const chosen = data.overview.threads.filter((_, id) => hasThread(id));
  const sizes = new Map(chosen.map(({ process }) => [process, 0]));
  const buckets = Array<[number, number] | null>(steps.length).fill(null);
  let total: number | null = null;
  for (const [time, process, bytes] of data.heap) {
    const earlier = sizes.get(process);
    if (earlier === undefined || time >= steps.to_us) continue;
    sizes.set(process, bytes);
    total = (total ?? 0) - earlier + bytes;
    const most = time < steps.from_us ? 0 : (buckets[steps.of(time)]?.[0] ?? 0);
    buckets[steps.of(time)] = [Math.max(most, total), total];
  }
  buckets[steps.length - 1] ??= total === null ? null : [total, total];
  return buckets;
}
