import { useState } from "preact/hooks";
import { placeName, plural } from "../format";
import { toSource, type Place } from "../source/link";
import { useApp, useProfile } from "../state/context";
import { address, type Route } from "../state/route";
import type { Metric, Trace } from "../wire";
import { Name } from "./blocks";

interface Linking {
  /** What the source shows, when a line is opened. */
  metric: Metric;
  also?: Partial<Route>;
}

export function StackTrace({ trace, ...linking }: { trace: Trace } & Linking) {
  const { route } = useApp();
  const [unfolded, setUnfolded] = useState(false);
  const rest = trace.depth - trace.frames.length;
  const folded = route.plumbing || unfolded ? [] : trace.sites.filter((site) => site.plumbing);
  return (
    <ol class="trace" aria-label="Stack, innermost frame first">
      {trace.frames.map((label, depth) => {
        const { mark, folded_mark, place, plumbing } = trace.sites[depth];
        return plumbing && folded.length > 0 ? null : (
          <li key={depth}>
            <Name label={label} mark={folded.length > 0 ? folded_mark : mark} plain />
            {place ? (
              <PlaceLink method={label.id} place={place} {...linking} />
            ) : (
              <small>{label.module}</small>
            )}
          </li>
        );
      })}
      {rest > 0 && <li class="hint">and {plural(rest, "outer frame")}</li>}
      {folded.length > 0 && (
        <li>
          <button class="link" onClick={() => setUnfolded(true)}>
            Show {plural(folded.length, "frame")} of task plumbing
          </button>
        </li>
      )}
      {trace.depth === 0 && <li class="hint">No stack was recorded.</li>}
    </ol>
  );
}

export function PlaceLink(props: { method: number; place: Place } & Linking) {
  const { route } = useApp();
  const path = useProfile().overview.files[props.place[0]];
  const change = { ...toSource(props.method, props.metric, props.place), ...props.also };
  return (
    <a class="place" title={path} href={address(route, change)}>
      {placeName(path, props.place[1])}
    </a>
  );
}
