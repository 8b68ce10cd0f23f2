// Who held each lock: as a table, and in the timeline for one wait.
import { useQuery } from "../backend/useQuery";
import { Duration } from "../components/blocks";
import { StackTrace } from "../components/StackTrace";
import { Table } from "../components/Table";
import { count, threadName } from "../format";
import { useApp, useProfile } from "../state/context";
import { go, toTab, type Range } from "../state/route";
import type { HeldLock } from "../wire";
import { FlameChart } from "./FlameChart";

/** What the timeline's `view` is while it shows the holder for a thread's wait. */
export const waitView = (thread: number, { from, to }: Range) =>
  `${thread}.${Math.floor(from)}.${Math.ceil(to)}`;

export function Holders() {
  const { format, settings } = useApp();
  const { filter, whole } = useProfile();
  const { data } = useQuery({ kind: "holders", filter });
  if (!data?.count) return null;
  const open = ({ longest_at_us: from, max_wait_us: length, waiter }: HeldLock) => {
    const range = {
      from: Math.max(from - length, 0),
      to: Math.min(from + 2 * length + 1, whole.to),
    };
    go(toTab("timeline", { range, view: waitView(waiter, { from, to: from + length }) }));
  };
  return (
    <div class="panel minor">
      {data.deadlocks.map((cycle) => (
        <p key={cycle} class="problem">
          Deadlock: {cycle}
        </p>
      ))}
      <Table
        label="Locks"
        rows={data.locks}
        total={data.count}
        onOpen={open}
        columns={[
          { title: "Lock (click for its longest wait)", text: true, cell: (lock) => lock.name },
          { title: "Held by", text: true, cell: (lock) => lock.holders.at(0)?.name },
          { title: "Waits", cell: (lock) => count(lock.count) },
          { title: "Total", cell: (lock) => format.time(lock.wait_us) },
          {
            title: "Longest",
            cell: (lock) => <Duration us={lock.max_wait_us} longMs={settings.longWaitMs} />,
          },
        ]}
      />
    </div>
  );
}

/** The holder for the wait that the route names. */
export function useHolder() {
  const [thread, from_us, to_us] = useApp().route.view.split(".").map(Number);
  const filter = { threads: [thread], from_us, to_us, endpoint: null, request: null };
  const isNamed = [thread, from_us, to_us].every((it) => Number.isSafeInteger(it) && it >= 0);
  const lock = useQuery(isNamed ? { kind: "holders", filter } : null).data?.locks.at(0);
  const holder = lock?.holders.at(0);
  return lock && holder && { lock, holder };
}

export function Holder({ lock, holder }: NonNullable<ReturnType<typeof useHolder>>) {
  const { threads } = useProfile().overview;
  const name = (id: number) => `${threadName(threads[id])} ${threads[id].os_id}`;
  return (
    <>
      <section class="holder" aria-label="Holder" tabIndex={0}>
        <strong>
          {name(lock.waiter)} waits for {lock.name}.{" "}
          {holder.thread === lock.waiter
            ? "Its holder is unknown."
            : `${name(holder.thread)} holds it, in ${holder.name}.`}
        </strong>
        <StackTrace trace={holder.trace} metric="blocking" />
      </section>
      <FlameChart key={holder.thread} thread={holder.thread} />
    </>
  );
}
