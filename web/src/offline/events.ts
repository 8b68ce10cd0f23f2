// The tables of allocations, exceptions, collections, compilations and waits.
import { sum } from "../format";
import type * as wire from "../wire";
import { Steps } from "./activity";
import { entry, framesOf, labelOf, NO_STACK, sameFrames } from "./labels";
import { compare, paged } from "./paging";
import type { Selection } from "./selection";
import { traceOf } from "./traces";

const MAX_DETAILS = 200;

/** The items of each key, in order of the keys' parts. */
function groups<T>(items: T[], key: (item: T) => (number | string)[]): T[][] {
  const found = new Map<string, T[]>();
  for (const item of items) entry(found, key(item).join(), () => []).push(item);
  const order = ([a]: T[], [b]: T[]) =>
    key(a)
      .map((part, at) => compare(part, key(b)[at]))
      .find(Boolean) ?? 0;
  return [...found.values()].sort(order);
}

const most = (values: number[]) => values.reduce((a, b) => Math.max(a, b), 0);
const least = (values: number[]) => values.reduce((a, b) => Math.min(a, b));

export function types(selection: Selection, page: wire.Page): wire.Types {
  const found = new Map<number, wire.TypeRow>();
  const { texts, allocations } = selection.data;
  const rowOf = (type: number) =>
    entry(found, type, () => ({
      name: texts[type],
      bytes: 0,
      objects: 0,
      large_bytes: 0,
      live_bytes: 0,
    }));
  for (const [time, thread, , type, large, bytes, objects] of allocations) {
    if (!selection.has(time, thread)) continue;
    const row = rowOf(type);
    row.bytes += bytes;
    row.objects += objects;
    if (large) row.large_bytes += bytes;
  }
  selection.weigh("live", ({ type, value }) => (rowOf(type).live_bytes += value));
  const rows = [...found.values()].sort((a, b) => b.bytes - a.bytes || compare(a.name, b.name));
  return { ...paged(rows, page, (row) => row.name), bytes: sum(rows.map((row) => row.bytes)) };
}

export function exceptions(selection: Selection, page: wire.Page): wire.Exceptions {
  const all = selection.throws();
  const rows = groups(all, ([, , , type]) => [type]).map((group) => ({
    name: selection.data.texts[group[0][3]],
    count: group.length,
    unhandled: group.filter(([, , , , , , unhandled]) => unhandled).length,
  }));
  rows.sort((a, b) => b.count - a.count);
  return { ...paged(rows, page, (row) => row.name), throws: all.length };
}

export function throws(selection: Selection, buckets: number): wire.Throws {
  const { data } = selection;
  const same = sameFrames(data);
  const all = selection.throws().map(([time, , stack, , message, catcher, unhandled]) => ({
    time,
    stack: same[stack],
    own: stack,
    message,
    catcher,
    unhandled,
  }));
  const times = (group: typeof all) => group.map(({ time }) => time);

  const messages = groups(all, ({ message }) => [message ?? -1]).sort(
    (a, b) => b.length - a.length,
  );
  const threads = [...selection.threadTotals("exceptions").entries()].filter(
    ([, count]) => count > 0,
  );
  const sites = groups(all, (e) => [e.stack, e.catcher ?? -1, Number(e.unhandled)]);
  sites.sort((a, b) => Number(b[0].unhandled) - Number(a[0].unhandled) || b.length - a.length);
  const stacks = new Map<number, number[]>();
  for (const { stack, own } of all) entry(stacks, stack, () => []).push(own);
  const steps = new Steps(selection, buckets);
  return {
    from_us: steps.from_us,
    to_us: steps.to_us,
    times: steps.series("exceptions"),
    message_count: messages.length,
    messages: messages.slice(0, MAX_DETAILS).map((group) => ({
      text: group[0].message === null ? null : data.texts[group[0].message],
      count: group.length,
      first_us: least(times(group)),
      last_us: most(times(group)),
    })),
    thread_count: threads.length,
    threads: threads.sort((a, b) => b[1] - a[1]).slice(0, MAX_DETAILS),
    site_count: sites.length,
    sites: sites.slice(0, MAX_DETAILS).map((group) => ({
      count: group.length,
      first_us: least(times(group)),
      catcher: group[0].catcher === null ? null : data.frames[group[0].catcher].name,
      unhandled: group[0].unhandled,
      trace: traceOf(data, stacks.get(group[0].stack) ?? []),
    })),
  };
}

export function collections(selection: Selection, page: wire.Page): wire.Collections {
  const all = selection.collections();
  const generations = groups(all, ({ row }) => [row.generation]).map((group) => {
    const pauses = group.flatMap(({ pauses }) => pauses.map(([, duration]) => duration));
    return {
      generation: group[0].row.generation,
      count: group.length,
      pause_us: sum(pauses),
      max_pause_us: most(pauses),
    };
  });
  const text = (row: wire.CollectionRow) => `gen ${row.generation} ${row.reason} ${row.kind}`;
  return {
    ...paged(
      all.map(({ row }) => row),
      page,
      text,
    ),
    generations,
  };
}

export function compilations(selection: Selection, page: wire.Page): wire.Compilations {
  const rows = selection.compilations();
  const totals = (name: (row: wire.CompilationRow) => string) =>
    groups(rows, (row) => [name(row)])
      .map((group) => ({
        name: name(group[0]),
        count: group.length,
        duration_us: sum(group.map((row) => row.duration_us)),
        code_bytes: sum(group.map((row) => row.code_bytes)),
      }))
      .sort((a, b) => b.duration_us - a.duration_us);
  return {
    ...paged(rows, page, ({ label, tier }) => `${label.name} ${label.module} ${tier}`),
    tiers: totals((row) => row.tier),
    assemblies: totals((row) => row.label.module || "[no assembly]"),
  };
}

export function locks(selection: Selection, handles: boolean, page: wire.Page): wire.Locks {
  const { data } = selection;
  const same = sameFrames(data);
  const waits = data.waits.flatMap(([time, thread, stack, duration, handle]) => {
    const length =
      handle === handles && selection.hasThread(thread) ? selection.overlap(time, duration) : null;
    return length === null ? [] : [{ stack: same[stack], own: stack, length }];
  });
  const rows = groups(waits, ({ stack }) => [stack]).map((group) => {
    const [{ stack }] = group;
    const [frames, lengths] = [framesOf(data, stack), group.map(({ length }) => length)];
    const lasting = group.filter(({ length }) => length > 0).map(({ own }) => own);
    const label =
      frames.find((frame) => frame.category === "own") ?? frames.at(0) ?? labelOf(data, NO_STACK);
    return {
      stack,
      label,
      count: group.length,
      wait_us: sum(lengths),
      max_wait_us: most(lengths),
      trace: traceOf(data, lasting.length > 0 ? lasting : [stack]),
    };
  });
  rows.sort((a, b) => b.wait_us - a.wait_us);
  const text = (row: wire.LockRow) =>
    framesOf(data, row.stack)
      .map(({ name }) => name)
      .join("\n");
  return {
    ...paged(rows, page, text),
    waits: waits.length,
    wait_us: sum(rows.map((row) => row.wait_us)),
  };
}
