// A figure's change since the baseline.
import { percent } from "../format";
import type { Change } from "../wire";

export type Show = (value: number) => string;

/** The difference, or zero if sampling alone would explain it. */
export const real = ({ before, after, noise }: Change) =>
  Math.abs(after - before) > noise ? after - before : 0;

export function difference({ before, after }: Change, show: Show): string {
  if (after === before) return "no change";
  const [sign, size] = [after > before ? "+" : "−", Math.abs(after - before)];
  return `${sign}${show(size)} (${before ? sign + percent(size, before) : "new"})`;
}

export function Difference({ change, show }: { change: Change; show: Show }) {
  if (real(change))
    return <b class={real(change) > 0 ? "grew" : "shrank"}>{difference(change, show)}</b>;
  const noise = change.after !== change.before;
  return (
    <small title={noise ? "Within sampling noise" : ""}>
      {(noise ? "≈ " : "") + difference(change, show)}
    </small>
  );
}

export function TotalChange({ change, show, of }: { change?: Change; show: Show; of?: string }) {
  return (
    <output class="push">
      {change && (
        <>
          {show(change.before)} in {of} → {show(change.after)}:{" "}
          <Difference change={change} show={show} />
        </>
      )}
    </output>
  );
}
