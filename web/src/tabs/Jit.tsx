import { useQuery } from "../backend/useQuery";
import { ActivityChart, BUCKETS, rangeOf, tracksOf } from "../components/ActivityChart";
import { Duration, Name, Panel, Share } from "../components/blocks";
import { Search } from "../components/controls";
import { EventsAbsent, NothingSelected } from "../components/Empty";
import { Table, usePaging } from "../components/Table";
import { count, plural, sum } from "../format";
import { useApp, useProfile } from "../state/context";
import { go } from "../state/route";
import type { JitTotal } from "../wire";

export function Jit() {
  const { route, theme, format, settings } = useApp();
  const { overview, filter, whole } = useProfile();
  const paging = usePaging("-duration_us");
  const only = (title: string) =>
    route.view.startsWith(`${title}:`) ? route.view.slice(title.length + 1) : null;
  const [tier, assembly] = [only("Tier"), only("Assembly")];
  const { data } = useQuery({ kind: "compilations", filter, tier, assembly, page: paging.page });
  const { data: activity } = useQuery({ kind: "activity", filter, buckets: BUCKETS });
  if (overview.compilations === 0) return <EventsAbsent what="JIT compilations" />;
  if (!data || !activity) return null;
  if (data.tiers.length === 0) return <NothingSelected />;

  const total = (field: "count" | "duration_us" | "code_bytes") =>
    sum(data.tiers.map((tier) => tier[field]));
  const totals = (title: string, rows: JitTotal[]) => (
    <div class="panel">
      <Table
        label={`By ${title.toLowerCase()}`}
        rows={rows}
        isSelected={(row) => row.name === only(title)}
        onSelect={(row) => go({ view: `${title}:${row.name}`, search: "" }, "select")}
        columns={[
          { title, text: true, cell: (row) => <span title={row.name}>{row.name}</span> },
          { title: "Count", cell: (row) => count(row.count) },
          {
            title: "Time",
            cell: (row) => (
              <Share
                text={format.time(row.duration_us)}
                part={row.duration_us}
                whole={total("duration_us")}
              />
            ),
          },
        ]}
      />
    </div>
  );
  return (
    <>
      <div class="panel band thin">
        <ActivityChart
          label="JIT time"
          tracks={[tracksOf(activity, theme, format).jit]}
          range={rangeOf(activity)}
          whole={whole}
        />
      </div>
      <div class="split" style={{ "--side": "32%" }}>
        <Panel
          name="Compilations"
          title={`${plural(total("count"), "compilation")} took ${format.time(total("duration_us"))} and made ${format.bytes(total("code_bytes"))} of code`}
          tools={
            <>
              {(tier ?? assembly) !== null && (
                <button class="chip" title="Show all compilations" onClick={() => go({ view: "" })}>
                  {tier ?? assembly} <span aria-hidden="true">×</span>
                </button>
              )}
              <Search label="Find methods" />
            </>
          }
        >
          <Table
            label="Compilations"
            rows={data.rows}
            total={data.count}
            paging={paging}
            columns={[
              {
                title: "Method",
                sort: "name",
                text: true,
                cell: (row) => <Name label={row.label} />,
              },
              { title: "Tier", sort: "tier", text: true, width: 150, cell: (row) => row.tier },
              {
                title: "At",
                sort: "time_us",
                cell: (row) => format.moment(row.time_us),
              },
              {
                title: "Took",
                sort: "duration_us",
                cell: (row) => <Duration us={row.duration_us} longMs={settings.slowCompileMs} />,
              },
              {
                title: "Code",
                sort: "code_bytes",
                cell: (row) => format.bytes(row.code_bytes),
              },
            ]}
          />
        </Panel>
        <div class="column">
          {totals("Tier", data.tiers)}
          {totals("Assembly", data.assemblies)}
        </div>
      </div>
    </>
  );
}
