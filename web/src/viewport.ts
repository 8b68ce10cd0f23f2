// The arithmetic of time ranges, in whole microseconds.
import type { Range } from "./state/route";

const MIN_SPAN_US = 5;

/** The range of that start and span, moved and cut to lie within `whole`. */
export function fit(from: number, span: number, whole: Range): Range {
  const length = Math.min(Math.max(Math.round(span), MIN_SPAN_US), whole.to - whole.from);
  const start = Math.min(Math.max(Math.round(from), whole.from), whole.to - length);
  return { from: start, to: start + length };
}

/** Scales the span by `factor`, keeping the moment at `anchor` (0 to 1 across the range) in place. */
export function zoom({ from, to }: Range, factor: number, anchor: number, whole: Range): Range {
  const span = Math.max((to - from) * factor, MIN_SPAN_US);
  return fit(from + (to - from - span) * anchor, span, whole);
}

/** Moves the range by a share of its span. */
export function pan({ from, to }: Range, share: number, whole: Range): Range {
  return fit(from + (to - from) * share, to - from, whole);
}

/** The range after a key press, or null if the key means nothing. */
export function afterKey(key: string, shift: boolean, range: Range, whole: Range): Range | null {
  const direction = key === "ArrowLeft" ? -1 : key === "ArrowRight" ? 1 : 0;
  if (direction && shift) return zoom(range, 1.25 ** direction, 0, whole);
  if (direction) return pan(range, direction / 4, whole);
  if (key === "+" || key === "=") return zoom(range, 0.5, 0.5, whole);
  if (key === "-") return zoom(range, 2, 0.5, whole);
  return key === "Escape" ? whole : null;
}

const CLOCK_STEPS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200].map(
  (s) => s * 1e6,
);
const DAY_US = 864e8;

/** Round moments within the range, at most `most` of them. With an offset, they are round on a clock. */
export function ticks(
  { from, to }: Range,
  most: number,
  clockOffset: number | null = null,
): { step: number; times: number[] } {
  const least = (to - from) / Math.max(most, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step =
    clockOffset !== null && least > 1e6
      ? (CLOCK_STEPS.find((step) => step >= least) ?? Math.ceil(least / DAY_US) * DAY_US)
      : power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
  const lead = (clockOffset ?? 0) % step;
  const first = Math.ceil((from + lead) / step);
  const length = Math.ceil((to + lead) / step) - first;
  return { step, times: Array.from({ length }, (_, index) => (first + index) * step - lead) };
}
