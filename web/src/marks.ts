// Frames that were not ordinary calls.
import type { Mark, Tree } from "./wire";

export const MARKS: Record<Mark, { title: string; hint: string }> = {
  inlined: { title: "Inlined", hint: "The compiler inlined it into its caller" },
  awaiting: {
    title: "Awaiting",
    hint: "It was not on the thread's stack: it led to the async method that was",
  },
};

/** A method may be inlined in only some of its samples. The mark is for what holds in most. */
export function prevailing({ total, inlined, awaiting }: Record<Mark | "total", number>) {
  return awaiting > total / 2 ? "awaiting" : inlined > total / 2 ? "inlined" : null;
}

export const markOf = ({ total, inlined, awaiting }: Tree, node: number): Mark | null =>
  prevailing({ total: total[node], inlined: inlined[node], awaiting: awaiting[node] });
