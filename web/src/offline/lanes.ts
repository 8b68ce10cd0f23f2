// What each thread was doing, bucket by bucket.
import type { Lanes } from "../wire";
import type { Selection } from "./selection";

const MAX_LANES = 256;

export function lanes(selection: Selection, buckets: number): Lanes {
  const { data, start, end } = selection;
  const { threads } = data.overview;
  const length = Math.max(buckets, 1);
  const perUs = length / Math.max(end - start, 1);
  const place = (time: number) => Math.min(Math.max((time - start) * perUs, 0), length);
  const cover = (shares: number[] | undefined, time: number, duration: number, part = 1) => {
    const [from, to] = [place(time), place(time + duration)];
    for (let bucket = Math.floor(from); shares && bucket < to; bucket++) {
      shares[bucket] += part * (Math.min(to, bucket + 1) - Math.max(from, bucket));
    }
  };

  const zeros = () => Array<number>(length).fill(0);
  const chosen = [...threads.keys()].filter(selection.hasThread).slice(0, MAX_LANES);
  const drafts = new Map(
    chosen.map((id) => [
      id,
      {
        onCpu: zeros(),
        running: zeros(),
        blocked: zeros(),
        lock: zeros(),
        jit: zeros(),
        exceptions: zeros(),
      },
    ]),
  );
  const paused = new Map(chosen.map((id) => [threads[id].process, zeros()]));
  for (const [time, thread, , blocked, cpu, wall] of data.samples) {
    cover(drafts.get(thread)?.onCpu, time, wall, cpu / Math.max(wall, 1));
    cover(drafts.get(thread)?.[blocked ? "blocked" : "running"], time, wall);
  }
  selection.weigh("lock", ({ thread, time, duration }) =>
    cover(drafts.get(thread)?.lock, time, duration),
  );
  for (const [row, thread] of data.compilations) {
    cover(drafts.get(thread)?.jit, row.time_us, Math.max(row.duration_us, 1));
  }
  for (const [time, thread] of selection.throws()) {
    const draft = drafts.get(thread);
    if (draft) draft.exceptions[Math.min(Math.floor(place(time)), length - 1)]++;
  }
  for (const { thread, pauses } of data.collections) {
    for (const [time, duration] of pauses)
      cover(paused.get(threads[thread].process), time, duration);
  }

  const cpu = selection.threadTotals("cpu");
  const percentages = (shares: number[] = []) =>
    shares.map((share) => Math.min(Math.max(Math.ceil(share * 100 - 1e-6), 0), 100));
  const rows = [...drafts].map(([thread, draft]) => ({
    thread,
    cpu_us: cpu[thread],
    on_cpu: percentages(draft.onCpu),
    running: percentages(draft.running),
    blocked: percentages(draft.blocked),
    lock: percentages(draft.lock),
    paused: percentages(paused.get(threads[thread].process)),
    jit: percentages(draft.jit),
    exceptions: draft.exceptions,
  }));
  return { from_us: start, to_us: end, lanes: rows };
}
