// A source file with each line's figures, beside the hottest lines.
import { useMemo, useState } from "preact/hooks";
import { useQuery } from "../backend/useQuery";
import { Panel, Share } from "../components/blocks";
import { Caveat, Prose } from "../components/Caveat";
import { MetricPicker, Search, useSelection } from "../components/controls";
import { Empty, MetricAbsent, NothingSelected } from "../components/Empty";
import { Table, topRows, usePaging, type Column } from "../components/Table";
import { baseName, percent, placeName, sentence, splitName } from "../format";
import { METRICS } from "../metrics";
import { parsePlace, placeKey, type Place } from "../source/link";
import { FIGURES, Listing } from "../source/Listing";
import { splitLines } from "../source/tokens";
import { Unavailable } from "../source/Unavailable";
import { useApp, useProfile } from "../state/context";
import { go } from "../state/route";
import type { LineRow, Lines, Selection } from "../wire";

const EVERY_LINE = topRows("", 100_000);

const select = (place: Place) => go({ selected: placeKey(place) }, "select");

export function Source() {
  const { route, format } = useApp();
  const { overview, located } = useProfile();
  // None of these changes what a line costs.
  const selection = {
    ...useSelection(undefined, route.type || null),
    own_code: false,
    fold_tasks: false,
    group_by: "method" as const,
  };
  const { method } = route;
  const paging = usePaging(method === null ? "-innermost" : "-total");
  const { data, query } = useQuery(
    overview.no_lines === null
      ? { kind: "lines", selection, label: method, file: null, page: paging.page }
      : null,
  );
  if (overview.no_lines !== null) {
    return (
      <Empty title="No source lines in this recording">
        <p>
          <Prose text={sentence(overview.no_lines)} />
        </p>
      </Empty>
    );
  }

  const show = format.metric(query?.selection.metric ?? selection.metric);
  const asked = parsePlace(route.selected);
  const place = asked && asked[0] < overview.files.length ? asked : data?.hottest;
  const figure = (key: keyof typeof FIGURES): Column<LineRow> => ({
    title: FIGURES[key].title,
    sort: key,
    cell: (row) => <Share text={show(row[key])} part={row[key]} whole={data?.total ?? 0} />,
  });
  const nothing = () => {
    if (method !== null && !located.has(method)) {
      return (
        <Empty title="This frame has no source lines">
          <p>
            They come from a PDB beside the assembly or inside it, and for native code from its
            debug information.
          </p>
        </Empty>
      );
    }
    if (data?.total === 0 && route.type) {
      return (
        <Empty title={`No allocation of ${route.type} was sampled`}>
          <p>Its objects are too few, or older than the recording. To count each:</p>
          <pre>flarewalk record --alloc exact --heap -- COMMAND</pre>
        </Empty>
      );
    }
    if (data?.total === 0 && selection.metric !== "call_time") return <NothingSelected />;
    const where = method === null ? "code that has source lines" : "this method";
    return <Empty title={`${METRICS[selection.metric].title}: none in ${where}`} />;
  };

  return (
    <>
      <div class="toolbar">
        <MetricPicker />
        {method !== null && (
          <button
            class="chip"
            title="Show the lines of all methods"
            onClick={() => go({ method: null, sort: "", selected: place ? placeKey(place) : "" })}
          >
            {splitName(data?.method?.name ?? "One method")[1]} <span aria-hidden>✕</span>
          </button>
        )}
        {route.type && (
          <button class="chip" title="Show all types" onClick={() => go({ type: "" })}>
            {route.type} <span aria-hidden>✕</span>
          </button>
        )}
        <output class="push">
          {data &&
            `Total ${show(data.total)}` +
              (method === null ? `, ${percent(data.located, data.total)} in code with source` : "")}
        </output>
        <Search label="Find files and methods" />
      </div>
      <Caveat metric={selection.metric} />
      {!overview.metrics.includes(selection.metric) ? (
        <MetricAbsent metric={selection.metric} />
      ) : !data ? null : !place ? (
        nothing()
      ) : (
        <div class="split" style={{ "--side": "max(28%, 360px)" }}>
          <File key={place[0]} selection={selection} place={place} all={data} />
          <Panel name="Hottest lines" title="Hottest lines">
            <Table
              label="Lines"
              rows={data.rows}
              total={data.count}
              paging={paging}
              isSelected={(row) => row.file === place[0] && row.line === place[1]}
              onSelect={(row) => select([row.file, row.line])}
              columns={[
                {
                  title: "Line",

                  text: true,
                  cell: ({ file, line, label }) => (
                    <span title={`${overview.files[file]}:${line}\n${label.name}`}>
                      {placeName(overview.files[file], line)}{" "}
                      <small>{splitName(label.name)[1]}</small>
                    </span>
                  ),
                },
                figure(method === null ? "innermost" : "total"),
              ]}
            />
          </Panel>
        </div>
      )}
    </>
  );
}

function File({ selection, place, all }: { selection: Selection; place: Place; all: Lines }) {
  const { format } = useApp();
  const { overview } = useProfile();
  const [file, line] = place;
  const path = overview.files[file];
  const [attempt, setAttempt] = useState(0);
  const { data: source } = useQuery({ kind: "source", file }, attempt);
  const { data, query } = useQuery({
    kind: "lines",
    selection,
    label: null,
    file,
    page: EVERY_LINE,
  });
  const lines = useMemo(() => splitLines(source?.text ?? "", path), [source, path]);
  const origin = source?.text == null ? "" : (source.read_from ?? "Embedded in the recording");
  const others = all.files.filter(([other]) => other !== file);

  return (
    <Panel
      name="File"
      title={
        <span title={path}>
          {baseName(path)} <small>{origin}</small>
        </span>
      }
      tools={
        others.length > 0 && (
          <select
            aria-label="Other files"
            value=""
            onChange={(event) => go({ selected: event.currentTarget.value })}
          >
            <option value="">Other files</option>
            {others.map(([other, hottest, value]) => (
              <option key={other} value={placeKey([other, hottest])}>
                {`${baseName(overview.files[other])} (${percent(value, all.total)})`}
              </option>
            ))}
          </select>
        )
      }
    >
      {source?.text === null && (
        <Unavailable source={source} onRetry={() => setAttempt(attempt + 1)} />
      )}
      {source && data && query && (
        <Listing
          lines={lines}
          figures={data.rows}
          whole={data.total}
          show={format.metric(query.selection.metric)}
          selected={line}
          onSelect={(line) => select([file, line])}
        />
      )}
    </Panel>
  );
}
