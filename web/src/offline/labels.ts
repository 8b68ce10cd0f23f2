// Label ids, as the server numbers them.
import type { Embedded, Label } from "../wire";

export const ROOT = 0;
export const FIRST_TYPE = 500_000_000;
export const NO_STACK = 999_999_999;

export function labelOf(data: Embedded, id: number): Label {
  const plain = (name: string, category: Label["category"]) => ({ id, name, module: "", category });
  if (id === ROOT) return plain("all", "remark");
  if (id === NO_STACK) return plain("[no stack]", "remark");
  return id >= FIRST_TYPE ? plain(data.texts[id - FIRST_TYPE], "type") : data.frames[id - 1];
}

export const isForeign = ({ module, category }: Label) => module !== "" && category !== "own";

/** Leaf first. */
export function framesOf(data: Embedded, stack: number): Label[] {
  const frames = [];
  for (let at = stack; at !== 0; at = data.stacks[at][0])
    frames.push(data.frames[data.stacks[at][1]]);
  return frames;
}

/** For each stack, the first that has the same frames. */
export function sameFrames({ stacks }: Embedded): number[] {
  const first = new Map<string, number>();
  const ids = [0];
  for (let id = 1; id < stacks.length; id++) {
    ids.push(entry(first, `${ids[stacks[id][0]]} ${stacks[id][1]}`, () => id));
  }
  return ids;
}

/** Lists each label of an answer once. */
export class LabelTable {
  labels: Label[] = [];
  private places = new Map<number, number>();

  place(label: Label): number {
    return entry(this.places, label.id, () => this.labels.push(label) - 1);
  }
}

export function entry<K, V>(map: Map<K, V>, key: K, fresh: () => V): V {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = fresh()));
  return value;
}
