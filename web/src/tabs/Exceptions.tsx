// Types of exception, and for the selected one its times, messages, threads and stacks.
import { useQuery } from "../backend/useQuery";
import { ActivityChart, BUCKETS, rangeOf } from "../components/ActivityChart";
import { Name, Panel, Share } from "../components/blocks";
import { Search } from "../components/controls";
import { MetricAbsent, NothingSelected } from "../components/Empty";
import { StackTrace } from "../components/StackTrace";
import { Table, usePaging, useSelected } from "../components/Table";
import { count, plural, splitName, sum, threadName } from "../format";
import { useApp, useProfile } from "../state/context";
import { go } from "../state/route";
import type { Throws, ThrowSite } from "../wire";

export function Exceptions() {
  const { overview, filter } = useProfile();
  const paging = usePaging("-count");
  const { data } = useQuery({ kind: "exceptions", filter, page: paging.page });
  const type_name = useSelected(data, (row) => row.name)?.name;
  const { data: throws, query } = useQuery(
    type_name === undefined ? null : { kind: "throws", filter, type_name, buckets: BUCKETS },
  );
  if (!overview.metrics.includes("exceptions")) return <MetricAbsent metric="exceptions" />;
  if (!data) return null;
  if (data.throws === 0) return <NothingSelected />;

  const thrown = sum(throws?.times ?? []);
  return (
    <div class="split" style={{ "--side": "62%" }}>
      <div class="column">
        <Panel
          name="Exception types"
          title={plural(data.throws, "throw")}
          tools={<Search label="Find types" />}
        >
          <Table
            label="Exception types"
            rows={data.rows}
            total={data.count}
            paging={paging}
            isSelected={(row) => row.name === type_name}
            onSelect={(row) => go({ selected: row.name }, "select")}
            columns={[
              {
                title: "Type",
                sort: "name",
                text: true,
                cell: (row) => (
                  <span title={row.name}>
                    {row.unhandled > 0 && <b class="badge">unhandled</b>} {row.name}
                  </span>
                ),
              },
              {
                title: "Count",
                sort: "count",
                cell: (row) => (
                  <Share text={count(row.count)} part={row.count} whole={data.throws} />
                ),
              },
              {
                title: "Rethrows",
                cell: (row) => (row.rethrows > 0 ? count(row.rethrows) : ""),
              },
            ]}
          />
        </Panel>
        <div class="panel minor">
          <Table
            label="Throwing threads"
            rows={throws?.threads ?? []}
            total={throws?.thread_count}
            none=""
            onOpen={([thread]) => go({ threads: [thread] })}
            columns={[
              {
                title: "Thread",
                text: true,
                cell: ([id]) => (
                  <>
                    {threadName(overview.threads[id])} <small>{overview.threads[id].os_id}</small>
                  </>
                ),
              },
              {
                title: "Count",
                cell: ([, part]) => <Share text={count(part)} part={part} whole={thrown} />,
              },
            ]}
          />
        </div>
      </div>
      {throws && query && <Details key={query.type_name} name={query.type_name} throws={throws} />}
    </div>
  );
}

function Details({ name, throws }: { name: string; throws: Throws }) {
  const { theme, format } = useApp();
  const { overview, whole } = useProfile();
  const track = {
    title: "Throws",
    colour: theme.exception,
    values: throws.times,
    show: count,
    shape: "bars",
  } as const;
  const absent = overview.messages_withheld
    ? "Messages were withheld when recording"
    : "No message";
  return (
    <div class="column">
      <Panel name="Times" title={name}>
        <ActivityChart
          label="Throws over time"
          tracks={[track]}
          range={rangeOf(throws)}
          whole={whole}
        />
      </Panel>
      <div class="panel messages">
        <Table
          label="Messages"
          rows={throws.messages}
          total={throws.message_count}
          columns={[
            {
              title: "Message",
              text: true,
              cell: ({ text }) =>
                text ? <span class="message">{text}</span> : <small>{absent}</small>,
            },
            { title: "Count", cell: (row) => count(row.count) },
            { title: "First", cell: (row) => format.moment(row.first_us) },
            { title: "Last", cell: (row) => format.moment(row.last_us) },
          ]}
        />
      </div>
      <Panel name="Stacks" title={plural(throws.site_count, "stack")}>
        <div class="scroll">
          {throws.sites.map((site, index) => (
            <Site key={index} site={site} open={index === 0} />
          ))}
          {throws.sites.length < throws.site_count && (
            <p class="rest">The flame graph of exceptions has the rest.</p>
          )}
        </div>
      </Panel>
    </div>
  );
}

function Site({ site, open }: { site: ThrowSite; open: boolean }) {
  const { frames } = site.trace;
  const thrower = frames.find((frame) => frame.category === "own") ?? frames.at(0);
  return (
    <details open={open}>
      <summary>
        <b class="figure">{count(site.count)} ×</b>
        {thrower && <Name label={thrower} />}
        {site.unhandled && <b class="badge">unhandled</b>}
        {site.catcher && <small title={site.catcher}>caught in {splitName(site.catcher)[1]}</small>}
        {site.rethrows > 0 && <small>after {plural(site.rethrows, "rethrow")}</small>}
      </summary>
      <StackTrace trace={site.trace} metric="exceptions" />
    </details>
  );
}
