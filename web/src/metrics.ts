import type { Metric } from "./wire";

export type Unit = "time" | "nanoseconds" | "bytes" | "count";

interface MetricInfo {
  title: string;
  unit: Unit;
  /** Why a recording may lack the metric, and the command that records it. */
  absent: string;
  command: string;
}

const RECORD = "flarewalk record -- COMMAND";
const ALLOC = "flarewalk record --alloc sampled -- COMMAND";
const CALLS = "flarewalk record --calls 'MyApp.*' -- COMMAND";
const NO_ALLOCATIONS = "Allocations of a .NET program are recorded with --alloc sampled or exact.";
const NATIVE = "flarewalk record --native-alloc -- COMMAND";
const NO_NATIVE = "Calls of malloc, new and mmap are sampled with --native-alloc.";
const NO_SAMPLES = "Time is always sampled, but a very short run may need a higher --rate.";
const NO_CALLS = "Calls are counted and timed exactly for the methods that --calls names.";

export const METRICS: Record<Metric, MetricInfo> = {
  cpu: { title: "CPU time", unit: "time", absent: NO_SAMPLES, command: RECORD },
  wall: { title: "Wall time", unit: "time", absent: NO_SAMPLES, command: RECORD },
  lock: {
    title: "Lock waits",
    unit: "time",
    absent: "Contended locks of a .NET program are recorded with no flag.",
    command: RECORD,
  },
  blocking: {
    title: "Holding others up",
    unit: "time",
    absent: "The holders of contended locks are recorded with no flag, from .NET 8 on.",
    command: RECORD,
  },
  wait: {
    title: "Wait-handle waits",
    unit: "time",
    absent: "Waits on wait handles are recorded with no flag, from .NET 9 on.",
    command: RECORD,
  },
  await: {
    title: "Time awaiting",
    unit: "time",
    absent: "The time that async methods spend at each await is recorded with --async.",
    command: "flarewalk record --async -- COMMAND",
  },
  alloc: { title: "Allocated bytes", unit: "bytes", absent: NO_ALLOCATIONS, command: ALLOC },
  objects: { title: "Allocated objects", unit: "count", absent: NO_ALLOCATIONS, command: ALLOC },
  live: {
    title: "Live bytes",
    unit: "bytes",
    absent: "Objects that survive collections are tracked with --live.",
    command: "flarewalk record --live -- COMMAND",
  },
  native_alloc: {
    title: "Native bytes allocated",
    unit: "bytes",
    absent: NO_NATIVE,
    command: NATIVE,
  },
  native_live: {
    title: "Native bytes not freed",
    unit: "bytes",
    absent: NO_NATIVE,
    command: NATIVE,
  },
  exceptions: {
    title: "Exceptions",
    unit: "count",
    absent: "Exceptions of a .NET program are recorded with no flag.",
    command: RECORD,
  },
  calls: { title: "Calls", unit: "count", absent: NO_CALLS, command: CALLS },
  call_time: { title: "Traced time", unit: "nanoseconds", absent: NO_CALLS, command: CALLS },
};
