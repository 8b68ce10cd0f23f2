// Which events a filter lets through, and what each adds to a metric.
import type { Embedded, Filter, Metric } from "../wire";

export interface Weight {
  time: number;
  /** The value is spread over this long. */
  duration: number;
  thread: number;
  stack: number;
  /** A text's id, or -1. */
  type: number;
  value: number;
}

/** The part of a weight that falls before `time`. */
export function before(weight: Weight, time: number): number {
  const elapsed = Math.min(Math.max(time - weight.time, 0), weight.duration);
  return Math.floor((weight.value * elapsed) / Math.max(weight.duration, 1));
}

export class Selection {
  readonly from: number;
  /** Infinite if the range reaches the end. */
  readonly to: number;
  /** The part of the recording's time that is selected. */
  readonly start: number;
  readonly end: number;
  private threads: Set<number> | null;

  constructor(
    readonly data: Embedded,
    filter: Filter,
    private type: string | null,
  ) {
    const { duration_us } = data.overview;
    this.from = filter.from_us ?? 0;
    const to = filter.to_us !== null && filter.to_us < duration_us ? filter.to_us : Infinity;
    this.to = Math.max(to, this.from);
    this.start = Math.min(this.from, duration_us);
    this.end = Math.min(this.to, duration_us);
    this.threads = filter.threads && new Set(filter.threads);
  }

  hasTime = (time: number) => this.from <= time && time < this.to;
  hasThread = (thread: number) => this.threads?.has(thread) ?? true;
  hasType = (type: number) => this.type === null || type < 0 || this.data.texts[type] === this.type;
  has = (time: number, thread: number, type = -1) =>
    this.hasTime(time) && this.hasThread(thread) && this.hasType(type);

  /** How much of a span is in range, or null if it lies outside. */
  overlap(time: number, duration: number): number | null {
    const length = Math.min(time + duration, this.to) - Math.max(time, this.from);
    return length > 0 || this.hasTime(time) ? length : null;
  }

  weigh(metric: Metric, visit: (weight: Weight) => void): void {
    const { data } = this;
    const offer = (
      time: number,
      duration: number,
      thread: number,
      stack: number,
      type: number,
      value: number,
    ) => {
      const length = this.overlap(time, duration);
      if (length === null || !this.hasThread(thread) || !this.hasType(type)) return;
      let weight = { time, duration, thread, stack, type, value };
      if (length !== duration) {
        const start = Math.max(time, this.from);
        value = before(weight, start + length) - before(weight, start);
        weight = { ...weight, time: start, duration: length, value };
      }
      if (value > 0) visit(weight);
    };
    switch (metric) {
      case "cpu":
      case "wall":
        for (const [time, thread, stack, , cpu, wall] of data.samples) {
          offer(time, wall, thread, stack, -1, metric === "cpu" ? cpu : wall);
        }
        return;
      case "lock":
      case "wait":
        for (const [time, thread, stack, duration, handle] of data.waits) {
          if (handle === (metric === "wait")) offer(time, duration, thread, stack, -1, duration);
        }
        return;
      case "alloc":
      case "objects":
        for (const [time, thread, stack, type, , bytes, objects] of data.allocations) {
          offer(time, 0, thread, stack, type, metric === "alloc" ? bytes : objects);
        }
        return;
      case "live":
        for (const [time, thread, stack, type, value, freed] of data.survivors) {
          const alive = time < this.to && (freed ?? Infinity) >= this.to;
          if (alive && this.hasThread(thread) && this.hasType(type)) {
            visit({ time, duration: 0, thread, stack, type, value });
          }
        }
        return;
      case "exceptions":
        for (const [time, thread, stack, type] of data.exceptions)
          offer(time, 0, thread, stack, type, 1);
        return;
      case "await":
        for (const [time, thread, stack, duration] of data.awaits)
          offer(time, 0, thread, stack, -1, duration);
        return;
      case "calls":
      case "call_time":
        for (const [time, thread, stack, count, ns] of data.calls) {
          offer(time, 0, thread, stack, -1, metric === "calls" ? count : ns);
        }
    }
  }

  threadTotals(metric: Metric): number[] {
    const totals = this.data.overview.threads.map(() => 0);
    this.weigh(metric, ({ thread, value }) => (totals[thread] += value));
    return totals;
  }

  throws = () =>
    this.data.exceptions.filter(([time, thread, , type]) => this.has(time, thread, type));
  collections = () =>
    this.data.collections.filter(({ row, thread }) => this.has(row.time_us, thread));
  compilations = () =>
    this.data.compilations
      .filter(([row, thread]) => this.has(row.time_us, thread))
      .map(([row]) => row);
}
