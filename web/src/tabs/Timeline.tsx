// A lane for each thread. The selected thread's lane opens into a flame chart.
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useQuery } from "../backend/useQuery";
import { rangeOf } from "../components/ActivityChart";
import { Legend } from "../components/blocks";
import { useSize } from "../components/canvas";
import { NothingSelected } from "../components/Empty";
import { byCpu } from "../components/ThreadPicker";
import { drawAxis, TimePlot, type Plot } from "../components/TimePlot";
import { threadName } from "../format";
import { useApp, useProfile } from "../state/context";
import { go } from "../state/route";
import { FlameChart } from "./FlameChart";
import { Holder, useHolder, waitView } from "./Holders";
import { drawLane, LANE, LaneFacts, seamless } from "./lanes";

/** Lanes are asked for in blocks, so that a short scroll needs no new answer. */
const BLOCK = 16;

export function Timeline() {
  const { route, theme, format } = useApp();
  const { overview, range } = useProfile();
  const threads = useMemo(() => {
    const chosen = route.threads && new Set(route.threads);
    return byCpu(overview).filter((id) => {
      const { start_us, end_us } = overview.threads[id];
      return (chosen?.has(id) ?? true) && start_us < range.to && (end_us ?? Infinity) >= range.from;
    });
  }, [overview, route.threads, range]);
  const held = useHolder();
  const opened = held?.holder.thread ?? threads.find((id) => String(id) === route.selected);
  if (threads.length === 0) return <NothingSelected />;

  return (
    <div class={opened === undefined ? "panel fill" : "panel fill opened"}>
      <header>
        <Legend
          items={[
            ["Running", theme.cpu],
            ["Waiting for a core", theme.queued],
            ["Blocked", theme.blocked],
            ["Waiting on a lock", theme.lock],
            ["On a semaphore or the like", theme.waiting],
            ["GC pause", theme.gc],
            ["JIT", theme.jit],
            ["Exception", theme.exception],
          ]}
        />
        <span class="hint push">
          Click a lane for its flame chart, or a wait for its holder. Drag to zoom.
        </span>
      </header>
      <div class="lane-axis">
        <small>Thread, and its CPU time</small>
        <TimePlot label="Time" shown={range} draw={(plot) => drawAxis(plot, theme, format)} />
      </div>
      <Lanes threads={threads} opened={opened} />
      {held ? (
        <Holder {...held} />
      ) : (
        opened !== undefined && <FlameChart key={opened} thread={opened} />
      )}
    </div>
  );
}

function Lanes({ threads, opened }: { threads: number[]; opened?: number }) {
  const { theme, format } = useApp();
  const { overview, filter, range, whole } = useProfile();
  const scroller = useRef<HTMLDivElement>(null);
  const size = useSize(scroller);
  const [first, setFirst] = useState(0);
  const [cursor, setCursor] = useState(Math.max(threads.indexOf(opened ?? -1), 0));
  const from = Math.floor(Math.min(first, threads.length - 1) / BLOCK) * BLOCK;
  const shown = threads.slice(from, from + Math.ceil(Math.max(size.height, 600) / LANE) + BLOCK);
  const buckets = Math.round(size.width / 3);
  const { data } = useQuery(
    buckets ? { kind: "lanes", filter: { ...filter, threads: shown }, buckets } : null,
  );
  const lanes = useMemo(() => data && seamless(data), [data]);
  const laneAt = (row: number) => lanes?.find((lane) => lane.thread === shown.at(row));
  const toggle = (id?: number) =>
    id !== undefined && go({ selected: id === opened ? "" : String(id), search: "", view: "" });

  const openWait = (row: number, us: number) => {
    const lane = laneAt(row);
    if (!data || !lane) return false;
    const step = (data.to_us - data.from_us) / lane.lock.length;
    const bucket = Math.floor((us - data.from_us) / step);
    const moment = { from: data.from_us + bucket * step, to: data.from_us + (bucket + 1) * step };
    if (lane.lock[bucket])
      go({ selected: String(lane.thread), view: waitView(lane.thread, moment) });
    return lane.lock[bucket] > 0;
  };

  const place = threads.indexOf(opened ?? -1);
  useLayoutEffect(() => {
    if (place >= 0) setCursor(place);
  }, [place]);
  useLayoutEffect(() => {
    const box = scroller.current;
    if (!box) return;
    box.scrollTop = Math.max(
      Math.min(box.scrollTop, cursor * LANE),
      (cursor + 1) * LANE - size.height,
    );
  }, [cursor, size.height]);

  const draw = (plot: Plot) => {
    drawAxis(plot, theme, format, false);
    shown.forEach((_, row) => {
      const lane = laneAt(row);
      if (data && lane) drawLane(plot, lane, rangeOf(data), row * LANE, theme);
    });
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -BLOCK, PageDown: BLOCK }[event.key];
    if (step) setCursor(Math.min(Math.max(cursor + step, 0), threads.length - 1));
    else if (event.key === "Enter" || event.key === " ") toggle(threads.at(cursor));
    else return;
    event.preventDefault();
  };

  return (
    <div
      class="lanes"
      ref={scroller}
      onScroll={(event) => setFirst(Math.floor(event.currentTarget.scrollTop / LANE))}
    >
      <div style={{ height: threads.length * LANE, paddingTop: from * LANE }}>
        <div
          class="lane-names"
          role="listbox"
          aria-label="Thread lanes"
          aria-activedescendant={`lane-${cursor}`}
          tabIndex={0}
          onKeyDown={onKeyDown}
        >
          {shown.map((id, row) => {
            const thread = overview.threads[id];
            const process = overview.processes[thread.process];
            const lane = laneAt(row);
            return (
              <div
                key={id}
                id={`lane-${from + row}`}
                role="option"
                aria-selected={id === opened}
                class={from + row === cursor ? "cursor" : ""}
                style={{ height: LANE }}
                title={`${threadName(thread)}, thread ${thread.os_id} of ${process.name} (pid ${process.pid})`}
                onClick={() => {
                  setCursor(from + row);
                  toggle(id);
                }}
              >
                <span>{threadName(thread)}</span>
                <small>{thread.os_id}</small>
                <small class="figure">{lane && format.time(lane.cpu_us)}</small>
              </div>
            );
          })}
        </div>
        <div style={{ height: shown.length * LANE }}>
          <TimePlot
            label="Thread activity: + and - zoom, and the arrows move"
            shown={range}
            whole={whole}
            draw={draw}
            onClick={(y, us) => {
              setCursor(from + Math.floor(y / LANE));
              if (!openWait(Math.floor(y / LANE), us)) toggle(shown.at(Math.floor(y / LANE)));
            }}
            describe={(us, y) => {
              const lane = laneAt(Math.floor(y / LANE));
              return data && lane && <LaneFacts lane={lane} range={rangeOf(data)} us={us} />;
            }}
          />
        </div>
      </div>
    </div>
  );
}
