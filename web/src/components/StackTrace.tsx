import { plural } from "../format";
import type { Trace } from "../wire";
import { Name } from "./blocks";

export function StackTrace({ trace }: { trace: Trace }) {
  const rest = trace.depth - trace.frames.length;
  return (
    <ol class="trace" aria-label="Stack, innermost frame first">
      {trace.frames.map((label, depth) => (
        <li key={depth}>
          <Name label={label} />
          <small>{label.module}</small>
        </li>
      ))}
      {rest > 0 && <li class="hint">and {plural(rest, "outer frame")}</li>}
      {trace.depth === 0 && <li class="hint">No stack was recorded.</li>}
    </ol>
  );
}
