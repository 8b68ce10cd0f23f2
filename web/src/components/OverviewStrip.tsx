// The whole recording at a glance, and the time range picked on it.
import { useQuery } from "../backend/useQuery";
import { useApp, useProfile } from "../state/context";
import { go, GROUPS, type Route } from "../state/route";
import { asMarks, BUCKETS, drawTrack, peak, rangeOf, TrackFacts, tracksOf } from "./ActivityChart";
import { AXIS_HEIGHT, drawAxis, TimePlot, type Plot } from "./TimePlot";

export function OverviewStrip() {
  const { route, theme, format } = useApp();
  const { whole, overview, filter: chosen } = useProfile();
  const filter = { ...chosen, from_us: null, to_us: null };
  const { data } = useQuery({ kind: "activity", filter, buckets: BUCKETS });
  const tracks = data && tracksOf(data, theme, format);
  const covered = data ? rangeOf(data) : whole;

  const draw = (plot: Plot) => {
    drawAxis(plot, theme, format);
    plot.context.fillStyle = theme.blocked;
    for (const { start_us, end_us } of overview.gaps)
      plot.context.fillRect(
        plot.x(start_us),
        AXIS_HEIGHT,
        Math.max(plot.x(end_us) - plot.x(start_us), 1),
        plot.height,
      );
    if (!tracks) return;
    const floor = plot.height - 8;
    drawTrack(plot, tracks.cpu, covered, AXIS_HEIGHT + 1, floor);
    drawTrack(plot, asMarks(tracks.pauses), covered, floor + 1, floor + 4);
    drawTrack(plot, asMarks(tracks.exceptions), covered, floor + 5, floor + 8);
  };
  const described = tracks && [tracks.cpu, tracks.pauses, tracks.exceptions].filter(peak);
  return (
    <div class="strip">
      <TimePlot
        label="Time range: drag, or press + and - to zoom, the arrows to move and Escape to clear"
        shown={whole}
        whole={whole}
        picked={route.range}
        draw={draw}
        describe={(us) => described && <TrackFacts tracks={described} range={covered} us={us} />}
      />
    </div>
  );
}

export function RangeChip() {
  const { route, format } = useApp();
  if (!route.range) return <span class="hint">Drag on the strip to pick a time range</span>;
  const { from, to } = route.range;
  const moment = (us: number) => format.moment(us, (to - from) / 100);
  return (
    <button class="chip" title="Clear the time range" onClick={() => go({ range: null })}>
      {moment(from)} – {moment(to)} ({format.time(to - from)}) <span aria-hidden="true">×</span>
    </button>
  );
}

/** All that changes the figures of more than one tab, each with the way to undo it. */
export function FilterChips() {
  const { endpoint, request, ownCode, groupBy, idle } = useApp().route;
  const chips: [string | false, string, Partial<Route>][] = [
    [endpoint, "Show all endpoints", { endpoint: "" }],
    [request !== null && `Request ${request}`, "Show all requests", { request: null }],
    [ownCode && "Own code", "Show all code", { ownCode: false, zoom: [] }],
    [groupBy !== "method" && GROUPS[groupBy], "Show methods", { groupBy: "method", zoom: [] }],
    [idle && "With idle time", "Set idle time aside", { idle: false, zoom: [] }],
  ];
  return chips.map(
    ([text, title, undo]) =>
      text && (
        <button key={title} class="chip" title={title} onClick={() => go(undo)}>
          {text} <span aria-hidden="true">×</span>
        </button>
      ),
  );
}
