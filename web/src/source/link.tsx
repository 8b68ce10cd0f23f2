// The ways from a method or a frame to its source.
import { useContext } from "preact/hooks";
import { ProfileContext, useApp } from "../state/context";
import { address, toTab, type Route } from "../state/route";
import type { Metric, Overview } from "../wire";

/** The id of a file, and a line of it. */
export type Place = [file: number, line: number];

export const placeKey = ([file, line]: Place) => `${file}:${line}`;

export function parsePlace(text: string): Place | undefined {
  const found = /^(\d{1,9}):(\d{1,10})$/.exec(text);
  return found ? [Number(found[1]), Number(found[2])] : undefined;
}

/** Opens a method at `place`, or else at its hottest line. */
export function toSource(method: number, metric?: Metric, place?: Place): Partial<Route> {
  return toTab("source", {
    method,
    ...(metric && { metric }),
    ...(place && { selected: placeKey(place) }),
  });
}

/** Opens the line that allocates most of a type, or of what stays of it if that is known. */
export function toAllocatingLine(type: string, { metrics }: Overview): Partial<Route> {
  return toTab("source", { type, metric: metrics.includes("live") ? "live" : "alloc" });
}

/** An icon that shows while its row is pointed at or selected. */
export function SourceIcon({ method }: { method: number }) {
  const { route } = useApp();
  // The start page shows methods too, and has no profile.
  return useContext(ProfileContext)?.located.has(method) ? (
    <a
      class="to-source"
      title="Show the source"
      aria-label="Show the source"
      tabIndex={-1}
      href={address(route, toSource(method))}
      onClick={(event) => event.stopPropagation()}
    />
  ) : null;
}
