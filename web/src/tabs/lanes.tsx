// One thread's lane: its states stacked by their share of each bucket, with marks above and below.
import type { Plot } from "../components/TimePlot";
import { Facts } from "../components/Tooltip";
import { count, threadName } from "../format";
import type { Theme } from "../palette";
import { useApp, useProfile } from "../state/context";
import type { Range } from "../state/route";
import type { Lane, Lanes } from "../wire";

/** A sample's time is only about right, so a gap up to this long goes to the sample after it. */
const MAX_SEAM_US = 250_000;

export const LANE = 30;
const BAND = 17;

/**
 * Samples overlap and leave gaps, since their times are only about right. As in the flame chart, a
 * short gap takes the state of what follows it.
 */
export function seamless({ from_us, to_us, lanes }: Lanes): Lane[] {
  return lanes.map((lane) => {
    const seam = (MAX_SEAM_US * lane.running.length) / (to_us - from_us);
    const [on_cpu, running, blocked] = [lane.on_cpu, lane.running, lane.blocked].map((shares) => [
      ...shares,
    ]);
    let previous = -Infinity;
    lane.running.forEach((ran, bucket) => {
      const seen = ran + lane.blocked[bucket];
      if (seen === 0) return;
      const from = bucket - previous - 1 <= seam ? previous + 1 : bucket;
      const share = Math.ceil((100 * ran) / seen);
      on_cpu.fill(Math.ceil((100 * lane.on_cpu[bucket]) / seen), from, bucket + 1);
      running.fill(share, from, bucket + 1);
      blocked.fill(100 - share, from, bucket + 1);
      previous = bucket;
    });
    return { ...lane, on_cpu, running, blocked };
  });
}

/** A wait for a lock is part of the blocked time, or else of the running time, as a spin. */
function states(lane: Lane, bucket: number) {
  const alive = Math.min(lane.running[bucket] + lane.blocked[bucket], 100);
  const lock = lane.lock[bucket];
  const running = Math.max(Math.min(lane.running[bucket], alive - lock), 0);
  const blocked = Math.max(alive - running - lock, 0);
  return {
    onCpu: Math.min(lane.on_cpu[bucket], running),
    running,
    lock,
    waiting: Math.min(lane.waiting[bucket], blocked),
    blocked,
  };
}

export function drawLane(
  { context, x }: Plot,
  lane: Lane,
  range: Range,
  top: number,
  theme: Theme,
) {
  const edge = (bucket: number) =>
    Math.round(x(range.from + ((range.to - range.from) * bucket) / lane.running.length));
  const floor = top + 7 + BAND;
  lane.running.forEach((_, bucket) => {
    const left = edge(bucket);
    const fill = (colour: string, y: number, height: number) => {
      context.fillStyle = colour;
      context.fillRect(left, y, edge(bucket + 1) - left, height);
    };
    const { onCpu, running, lock, waiting, blocked } = states(lane, bucket);
    const stack = (colour: string, share: number) => {
      const height = Math.min(Math.ceil((share * BAND) / 100), BAND);
      fill(colour, floor - height, height);
    };
    if (blocked) stack(theme.blocked, running + lock + blocked);
    if (waiting) stack(theme.waiting, running + lock + waiting);
    if (lock) stack(theme.lock, running + lock);
    if (running) stack(theme.queued, running);
    if (onCpu) stack(theme.cpu, onCpu);
    if (lane.paused[bucket] && running + lock + blocked) {
      context.globalAlpha = 0.35 + lane.paused[bucket] * 0.0065;
      fill(theme.gc, floor + 1, 3);
      context.globalAlpha = 1;
    }
    if (lane.jit[bucket]) fill(theme.jit, top + 3, 3);
    if (lane.exceptions[bucket]) fill(theme.exception, top + (lane.jit[bucket] ? 6 : 3), 3);
  });
}

export function LaneFacts({ lane, range, us }: { lane: Lane; range: Range; us: number }) {
  const { format } = useApp();
  const { overview } = useProfile();
  const step = (range.to - range.from) / lane.running.length;
  const bucket = Math.floor((us - range.from) / step);
  if (bucket < 0 || bucket >= lane.running.length) return null;
  const { onCpu, running, lock, waiting, blocked } = states(lane, bucket);
  const shares = {
    Running: onCpu,
    "Waiting for a core": running - onCpu,
    "Waiting on a lock": lock,
    "Waiting on a semaphore or the like": waiting,
    Blocked: blocked - waiting,
    "GC pause": lane.paused[bucket],
    JIT: lane.jit[bucket],
  };
  const facts = Object.entries(shares).flatMap(([state, share]): [string, string][] =>
    share ? [[state, `${share}%`]] : [],
  );
  if (lane.exceptions[bucket]) facts.push(["Exceptions", count(lane.exceptions[bucket])]);
  return (
    <>
      <strong>{threadName(overview.threads[lane.thread])}</strong>
      <small>
        {format.time(step)} from {format.moment(range.from + bucket * step, step)}
      </small>
      <Facts facts={facts} />
    </>
  );
}
