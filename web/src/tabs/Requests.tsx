// Endpoints, each request as a dot over time, and where the chosen one's time went.
import { useRef } from "preact/hooks";
import { useQuery } from "../backend/useQuery";
import { Panel, Share } from "../components/blocks";
import { Search } from "../components/controls";
import { Empty } from "../components/Empty";
import { Table, usePaging, type Column } from "../components/Table";
import { AXIS_HEIGHT, drawAxis, TimePlot, type Plot } from "../components/TimePlot";
import { count, plural } from "../format";
import { SMALL_FONT } from "../palette";
import { useApp, useProfile } from "../state/context";
import { go } from "../state/route";
import type { EndpointRow, RequestDot, Requests as Answer } from "../wire";
import { PartName, RequestDetail } from "./RequestDetail";

/** How near to a dot a click must be, in pixels. */
const REACH = 12;

export function Requests() {
  const { route } = useApp();
  const { overview, filter } = useProfile();
  const { data } = useQuery({ kind: "requests", filter: { ...filter, request: null } });
  if (overview.no_requests !== null) {
    return (
      <Empty title="No requests in this recording">
        <p>Requests of ASP.NET Core, and a program's own spans, are recorded with --requests.</p>
        <pre>flarewalk record --requests -- COMMAND</pre>
      </Empty>
    );
  }
  return (
    <>
      <Endpoints />
      <div class="split" style={{ "--side": "50%" }}>
        <Panel
          name="Durations"
          title={`Duration of each request to ${route.endpoint || "any endpoint"}`}
          tools={
            <span class="hint">
              {data && data.dots.length < data.count && `${count(data.dots.length)} shown. `}
              Click a dot to open it.
            </span>
          }
        >
          {data && <Dots dots={data.dots} />}
        </Panel>
        {route.request === null ? (
          data && <Slowest {...data} />
        ) : (
          <RequestDetail id={route.request} />
        )}
      </div>
    </>
  );
}

function Endpoints() {
  const { route, format } = useApp();
  const filter = { ...useProfile().filter, endpoint: null, request: null };
  const paging = usePaging("-cpu_us");
  const { data } = useQuery({ kind: "endpoints", filter, page: paging.page });
  const figure = (
    title: string,
    sort: Exclude<keyof EndpointRow, "name">,
    show: (value: number) => string,
  ): Column<EndpointRow> => ({
    title,
    sort,
    cell: (row) => (row[sort] ? show(row[sort]) : "–"),
  });
  return (
    <div class="panel endpoints">
      <header>
        <h2>{data && plural(data.count, "endpoint")}</h2>
        <Search label="Find endpoints" />
      </header>
      {data && (
        <Table
          label="Endpoints"
          rows={data.rows}
          total={data.count}
          paging={paging}
          isSelected={(row) => row.name === route.endpoint}
          onSelect={(row) => go({ endpoint: row.name, request: null }, "select")}
          columns={[
            { title: "Endpoint", sort: "name", text: true, cell: (row) => row.name },
            figure("Requests", "count", count),
            figure("Errors", "errors", count),
            figure("p50", "p50_us", format.time),
            figure("p99", "p99_us", format.time),
            figure("Slowest", "max_us", format.time),
            {
              title: "CPU",
              sort: "cpu_us",
              cell: (row) => (
                <Share text={format.time(row.cpu_us)} part={row.cpu_us} whole={data.cpu_us} />
              ),
            },
            figure("Allocated", "alloc_bytes", format.bytes),
            figure("Exceptions", "exceptions", count),
          ]}
        />
      )}
    </div>
  );
}

/** The scale is logarithmic, since a slow request can take a thousand times what the others do. */
function Dots({ dots }: { dots: RequestDot[] }) {
  const { route, theme, format } = useApp();
  const { range, whole } = useProfile();
  const drawn = useRef<Plot>(null);
  const size = (us = 1) => Math.log10(Math.max(us, 1));
  const [low, high] = [
    Math.floor(size(dots.at(-1)?.duration_us)),
    size(dots.at(0)?.duration_us) + 0.2,
  ];
  const yOf = ({ height }: Plot, us: number) =>
    height - 6 - ((size(us) - low) / (high - low)) * (height - AXIS_HEIGHT - 8);
  const endOf = (dot: RequestDot) => dot.start_us + dot.duration_us;

  const draw = (plot: Plot) => {
    const { context, width, x } = (drawn.current = plot);
    drawAxis(plot, theme, format);
    context.font = SMALL_FONT;
    for (let us = 10 ** low; size(us) < high; us *= 10) {
      context.fillStyle = theme.grid;
      context.fillRect(0, Math.round(yOf(plot, us)), width, 1);
      context.fillStyle = theme.muted;
      context.fillText(format.time(us), 4, yOf(plot, us) - 3);
    }
    for (const dot of dots.toReversed()) {
      const chosen = dot.id === route.request;
      context.fillStyle = chosen ? theme.accent : dot.failed ? theme.exception : theme.heap;
      context.globalAlpha = chosen ? 1 : 0.6;
      context.beginPath();
      context.arc(x(endOf(dot)), yOf(plot, dot.duration_us), chosen ? 6 : 3, 0, 2 * Math.PI);
      context.fill();
    }
    context.globalAlpha = 1;
  };
  const nearest = (us: number, y: number) => {
    const plot = drawn.current;
    let [found, reach] = [null as RequestDot | null, REACH];
    for (const dot of dots) {
      const distance = plot
        ? Math.hypot(plot.x(endOf(dot)) - plot.x(us), yOf(plot, dot.duration_us) - y)
        : REACH;
      if (distance < reach) [found, reach] = [dot, distance];
    }
    return found;
  };
  return (
    <TimePlot
      label="Requests by their end and their duration"
      shown={range}
      whole={whole}
      draw={draw}
      onClick={(y, us) => go({ request: nearest(us, y)?.id ?? null })}
      describe={(us, y) => {
        const dot = nearest(us, y);
        return dot && `${dot.endpoint}: ${format.time(dot.duration_us)}`;
      }}
    />
  );
}

function Slowest({ dots, differences }: Answer) {
  const { format } = useApp();
  return (
    <div class="column">
      {differences.length > 0 && (
        <Panel name="Differences" title="What its slow requests do that typical ones don't">
          <Table
            label="Differences"
            rows={differences}
            columns={[
              { title: "Where", text: true, cell: ([part]) => <PartName part={part} /> },
              { title: "Slow", cell: ([part]) => format.time(part.duration_us) },
              { title: "Typical", cell: ([, us]) => format.time(us) },
            ]}
          />
        </Panel>
      )}
      <Panel name="Slowest" title="Slowest requests">
        <Table
          label="Slowest requests"
          rows={dots.slice(0, 50)}
          onOpen={(dot) => go({ request: dot.id })}
          columns={[
            { title: "Endpoint", text: true, cell: (dot) => dot.endpoint },
            {
              title: "Status",
              cell: (dot) => (dot.unfinished ? "unfinished" : dot.status),
            },
            { title: "Duration", cell: (dot) => format.time(dot.duration_us) },
          ]}
        />
      </Panel>
    </div>
  );
}
