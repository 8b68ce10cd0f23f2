// Columns that several tables have. They sort only in a table that has paging.
import type { Label } from "../wire";
import { Name } from "./blocks";
import type { Column } from "./Table";

export const methodColumn: Column<{ label: Label; method?: number | null }> = {
  title: "Method",
  sort: "name",
  text: true,
  cell: (row) => <Name label={row.label} method={row.method} />,
};

export const typeColumn: Column<{ name: string }> = {
  title: "Type",
  sort: "name",
  text: true,
  cell: ({ name }) => <Name label={{ id: 0, name, module: "", category: "type" }} plain />,
};
