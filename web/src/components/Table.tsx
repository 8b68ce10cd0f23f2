// A table that the keyboard can walk. The backend sorts and filters it, and sends it a page at a time.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { count } from "../format";
import { useApp } from "../state/context";
import { amend, go } from "../state/route";
import type { Page } from "../wire";

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** The field to sort by, if the column can be sorted. */
  sort?: string;
  /** For text, the most pixels. Those without one share what the figures leave, which are never cut. */
  width?: number;
  /** Text is aligned left and sorts upwards first; figures do the opposite. */
  text?: boolean;
}

export interface Paging {
  page: Page;
  more: () => void;
}

const PAGE_ROWS = 200;
const MAX_SOUGHT_ROWS = 10_000;

/** The page that the route asks for. `order` is the tab's usual one, such as `-bytes`. */
export function usePaging(order: string): Paging {
  const { route } = useApp();
  const limit = route.rows ?? PAGE_ROWS;
  const sort = route.sort || order;
  return {
    page: {
      sort: sort.replace(/^-/, ""),
      descending: sort.startsWith("-"),
      search: route.search,
      limit,
    },
    more: () => go({ rows: limit * 2 }),
  };
}

/** The row that the route selects, for which the table grows if need be, or else the first. */
export function useSelected<Row>(
  data: { rows: Row[]; count: number } | undefined,
  keyOf: (row: Row) => string | number,
): Row | undefined {
  const { selected, search } = useApp().route;
  const found = data?.rows.find((row) => String(keyOf(row)) === selected);
  const shown = data?.rows.length ?? 0;
  const isFurther = selected !== "" && search === "" && !found && shown < (data?.count ?? 0);
  useLayoutEffect(() => {
    if (isFurther && shown < MAX_SOUGHT_ROWS) amend({ rows: shown * 2 });
  }, [isFurther, shown]);
  return found ?? (isFurther && shown < MAX_SOUGHT_ROWS ? undefined : data?.rows.at(0));
}

export const topRows = (sort: string, limit: number): Page => ({
  sort,
  descending: true,
  search: "",
  limit,
});

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  /** The number of rows in all, if `rows` is only the first page. */
  total?: number;
  paging?: Pick<Paging, "more"> & Partial<Paging>;
  isSelected?: (row: Row) => boolean;
  /** Called on a click, and as the arrow keys move. */
  onSelect?: (row: Row) => void;
  /** Called on Enter, and on a click if there is no `onSelect`. */
  onOpen?: (row: Row) => void;
  /** Returns whether it used the key. */
  onKey?: (key: string, row: Row) => boolean;
  none?: string;
}

export function Table<Row>(props: Props<Row>) {
  const { label, columns, rows, total = rows.length, paging, isSelected, onSelect, onOpen } = props;
  const body = useRef<HTMLTableSectionElement>(null);
  const selected = isSelected ? rows.findIndex(isSelected) : -1;
  const active = onSelect ?? onOpen;
  const wide = columns.filter((column) => classOf(column) === "wide").length;

  useLayoutEffect(() => {
    const row = body.current?.rows.item(selected);
    row?.scrollIntoView({ block: "nearest" });
    if (body.current?.contains(document.activeElement)) row?.focus();
  }, [selected]);

  const onKeyDown = (event: KeyboardEvent, index: number) => {
    if (event.altKey) return;
    const steps = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -15,
      PageDown: 15,
      Home: -total,
      End: total,
    };
    if (event.key in steps) {
      const next = Math.min(
        Math.max(index + steps[event.key as keyof typeof steps], 0),
        rows.length - 1,
      );
      body.current?.rows[next].focus();
      onSelect?.(rows[next]);
    } else if (event.key === "Enter" || event.key === " ") {
      (onOpen ?? onSelect)?.(rows[index]);
    } else if (!props.onKey?.(event.key, rows[index])) {
      return;
    }
    event.preventDefault();
  };

  return (
    <div class="table" tabIndex={active ? -1 : 0}>
      <table aria-label={label} role={active ? "grid" : "table"} style={{ "--wide": wide }}>
        <thead>
          <tr>
            {columns.map((column) => (
              <Heading key={column.title} column={column} page={paging?.page} />
            ))}
          </tr>
        </thead>
        <tbody ref={body}>
          {rows.map((row, index) => (
            <tr
              key={index}
              {...(active && {
                tabIndex: index === Math.max(selected, 0) ? 0 : -1,
                "aria-selected": index === selected,
                // The first click of two may have put another row under the pointer.
                onClick: (event: MouseEvent) => event.detail < 2 && active(row),
                onDblClick: () => onSelect && onOpen?.(row),
                onKeyDown: (event: KeyboardEvent) => onKeyDown(event, index),
              })}
            >
              {columns.map((column) => (
                <td key={column.title} class={classOf(column)} style={{ maxWidth: column.width }}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length === 0 && <p class="rest">{props.none ?? "Nothing matches."}</p>}
      {rows.length < total && (
        <p class="rest">
          {count(rows.length)} of {count(total)}
          {paging && <button onClick={paging.more}>Show more</button>}
        </p>
      )}
    </div>
  );
}

const classOf = <Row,>({ text, width }: Column<Row>) => (!text ? "figure" : width ? "" : "wide");

function Heading<Row>({ column, page }: { column: Column<Row>; page?: Page }) {
  const sorted = page && page.sort === column.sort ? page : null;
  const descends = sorted ? !sorted.descending : !column.text;
  return (
    <th
      class={classOf(column)}
      aria-sort={sorted ? (sorted.descending ? "descending" : "ascending") : undefined}
    >
      {page && column.sort ? (
        <button onClick={() => go({ sort: `${descends ? "-" : ""}${column.sort ?? ""}` })}>
          {column.title}
        </button>
      ) : (
        column.title
      )}
    </th>
  );
}
