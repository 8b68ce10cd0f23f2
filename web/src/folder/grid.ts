// Where the cells of a heat map lie: time runs down each column, and then across.
import type { Range } from "../state/route";
import type { History } from "../wire";

export const SECOND_US = 1e6;

export interface Grid {
  rows: number;
  /** As drawn. Where room is short, several share one. */
  columns: number;
  /** The time that they all cover. */
  span: Range;
  /** The highest value in each, column by column, or -1. */
  values: Float64Array;
  /** The time of the highest value of the cell at a place, given as shares of the width and height. */
  cellAt: (across: number, down: number) => Range & { value: number };
}

export function layOut({ cells, first_s, step_s }: History, mostColumns: number): Grid {
  const rows = cells.length > 900 ? 60 : cells.length > 150 ? 10 : 1;
  const lead = (first_s / step_s) % rows;
  const all = Math.ceil((lead + cells.length) / rows);
  const shared = Math.ceil(all / Math.max(mostColumns, 1));
  const columns = Math.ceil(all / shared);
  const values = new Float64Array(rows * columns).fill(-1);
  const sources = new Int32Array(values.length).map(
    (_, at) => Math.floor(at / rows) * shared * rows + (at % rows),
  );
  cells.forEach((value, index) => {
    const at = Math.floor((lead + index) / rows / shared) * rows + ((lead + index) % rows);
    if (value !== null && value > values[at]) [values[at], sources[at]] = [value, lead + index];
  });
  const timeOf = (index: number) => (first_s + (index - lead) * step_s) * SECOND_US;
  const pick = (share: number, count: number) =>
    Math.min(Math.max(Math.floor(share * count), 0), count - 1);
  return {
    rows,
    columns,
    values,
    span: { from: timeOf(0), to: timeOf(columns * shared * rows) },
    cellAt: (across, down) => {
      const at = pick(across, columns) * rows + pick(down, rows);
      return { from: timeOf(sources[at]), to: timeOf(sources[at] + 1), value: values[at] };
    },
  };
}
