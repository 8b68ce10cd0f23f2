// Searches and sorts a table, and cuts it to its first page.
import { matcher } from "../format";
import type { Page } from "../wire";

export const compare = <T>(a: T, b: T) => (a < b ? -1 : a > b ? 1 : 0);

/** Sorts by the row's field of the page's name, or else by that of the row's label. */
export function paged<Row extends object>(all: Row[], page: Page, text: (row: Row) => string) {
  const matches = matcher(page.search);
  const key = (row: Row) => {
    const value = (
      { ...("label" in row ? (row.label as object) : {}), ...row } as Record<string, unknown>
    )[page.sort];
    return typeof value === "string" ? value.toLowerCase() : typeof value === "number" ? value : -1;
  };
  const keyed = all.filter((row) => matches(text(row))).map((row) => ({ row, key: key(row) }));
  keyed.sort((a, b) => compare(a.key, b.key) * (page.descending ? -1 : 1));
  return { rows: keyed.slice(0, page.limit).map(({ row }) => row), count: keyed.length };
}
