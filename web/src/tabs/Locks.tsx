import { useQuery } from "../backend/useQuery";
import { ActivityChart, BUCKETS, rangeOf, tracksOf } from "../components/ActivityChart";
import { Duration, Name, Panel, Share } from "../components/blocks";
import { Idle, Search, Segmented, useSelection } from "../components/controls";
import { MetricAbsent, NothingSelected } from "../components/Empty";
import { StackTrace } from "../components/StackTrace";
import { Table, usePaging, useSelected } from "../components/Table";
import { count, plural } from "../format";
import { useApp, useProfile } from "../state/context";
import { go, toTab } from "../state/route";
import { Holders } from "./Holders";

export function Locks() {
  const { route, theme, format, settings } = useApp();
  const { overview, filter, whole } = useProfile();
  const metric = route.view === "wait" ? "wait" : "lock";
  const paging = usePaging("-wait_us");
  const { data } = useQuery({ kind: "locks", selection: useSelection(metric), page: paging.page });
  const { data: activity } = useQuery({ kind: "activity", filter, buckets: BUCKETS });
  const selected = useSelected(data, (row) => row.stack);
  const tracks = activity && tracksOf(activity, theme, format);

  return (
    <>
      <div class="toolbar">
        <Segmented
          label="Kind of wait"
          options={{ lock: "Contended locks", wait: "Wait handles" }}
          value={metric}
          onChange={(view) => go({ view, selected: "" })}
        />
        <output class="push">
          {data && `${plural(data.waits, "wait")}, ${format.time(data.wait_us)} over all threads`}
        </output>
        <Search label="Find frames" />
      </div>
      <Idle us={data?.idle} />
      {!overview.metrics.includes(metric) ? (
        <MetricAbsent metric={metric} />
      ) : data?.waits === 0 ? (
        <NothingSelected />
      ) : (
        data &&
        activity &&
        tracks && (
          <>
            <div class="panel band thin">
              <ActivityChart
                label="Waits over time"
                tracks={[metric === "wait" ? tracks.waits : tracks.locks]}
                range={rangeOf(activity)}
                whole={whole}
              />
            </div>
            {metric === "lock" && <Holders />}
            <div class="split" style={{ "--side": "42%" }}>
              <div class="panel">
                <Table
                  label="Waits"
                  rows={data.rows}
                  total={data.count}
                  paging={paging}
                  isSelected={(row) => row === selected}
                  onSelect={(row) => go({ selected: String(row.stack) }, "select")}
                  columns={[
                    {
                      title: "Waiting in",
                      sort: "name",
                      text: true,
                      cell: (row) => <Name label={row.label} plain />,
                    },
                    { title: "Waits", sort: "count", cell: (row) => count(row.count) },
                    {
                      title: "Total",
                      sort: "wait_us",
                      cell: (row) => (
                        <Share
                          text={format.time(row.wait_us)}
                          part={row.wait_us}
                          whole={data.wait_us}
                        />
                      ),
                    },
                    {
                      title: "Mean",
                      cell: (row) => format.time(row.wait_us / row.count),
                    },
                    {
                      title: "Longest",
                      sort: "max_wait_us",
                      cell: (row) => <Duration us={row.max_wait_us} longMs={settings.longWaitMs} />,
                    },
                  ]}
                />
              </div>
              <Panel
                name="Stack"
                title="Stack"
                tools={
                  <button onClick={() => go(toTab("flame", { metric }))}>
                    All as a flame graph
                  </button>
                }
              >
                <div class="scroll" tabIndex={0}>
                  {selected && <StackTrace trace={selected.trace} metric={metric} />}
                </div>
              </Panel>
            </div>
          </>
        )
      )}
    </>
  );
}
