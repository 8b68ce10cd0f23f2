// A folder of recordings at a glance. It follows the recorder, and opens the range that is picked.
import { useEffect, useMemo, useState } from "preact/hooks";
import { messageOf } from "../backend/backend";
import { historyOf } from "../backend/server";
import { Card, Legend, Panel } from "../components/blocks";
import { Brand } from "../components/Brand";
import { Segmented } from "../components/controls";
import { Empty } from "../components/Empty";
import { Table } from "../components/Table";
import { count, formats, length, localTime, plural } from "../format";
import { Problem } from "../start/Problem";
import { useApp } from "../state/context";
import { go, toTab, UNFILTERED, type Range } from "../state/route";
import type { History, Measure } from "../wire";
import { SECOND_US } from "./grid";
import { HeatMap } from "./HeatMap";

const MEASURES: Record<Measure, string> = {
  cpu: "CPU",
  pauses: "GC pauses",
  exceptions: "Exceptions",
  resident: "Resident memory",
};
const COLOURS = { cpu: "accent", pauses: "gc", exceptions: "exception", resident: "heap" } as const;
const POLL_MS = 3000;
/** What opens on each side of a moment. */
const MARGIN_US = 15 * SECOND_US;

const open = (span: Range) => go({ ...toTab(""), ...UNFILTERED, span });
const around = (from: number, to = from) => open({ from: from - MARGIN_US, to: to + MARGIN_US });

function useHistory(file: string, measure: Measure) {
  const [state, setState] = useState<{ history?: History; measure: Measure; error?: string }>({
    measure,
  });
  useEffect(() => {
    let [timer, wanted] = [0, true];
    const poll = async () => {
      const found = await historyOf(file, measure).then(
        (history) => ({ history, measure, error: "" }),
        (cause: unknown) => ({ error: messageOf(cause) }),
      );
      if (!wanted) return;
      setState((old) => ({ ...old, ...found }));
      timer = window.setTimeout(() => void poll(), POLL_MS);
    };
    void poll();
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [file, measure]);
  return state;
}

export function FolderPage() {
  const { route, settings, theme } = useApp();
  const chosen = Object.hasOwn(MEASURES, route.view) ? (route.view as Measure) : "cpu";
  const { history, measure, error } = useHistory(route.file, chosen);
  const format = useMemo(() => formats(settings, 0, 0), [settings]);
  useEffect(() => {
    document.title = `${history?.name ?? "Folder"} · Flarewalk`;
  }, [history?.name]);
  const header = (
    <header class="top">
      <Brand />
      <h1>
        <strong>{history?.name}</strong>
      </h1>
      {history && <RangeForm history={history} />}
    </header>
  );
  if (!history) {
    return (
      <>
        {header}
        <Empty title={error ? "The folder cannot be opened" : "Opening the folder…"}>{error}</Empty>
      </>
    );
  }

  const { start_unix_us: start, end_unix_us: end, gaps, peaks } = history;
  const show = {
    cpu: (us: number) => `${count(us / 1e4)}% of a core`,
    pauses: format.time,
    exceptions: count,
    resident: format.bytes,
  }[measure];
  const missing = gaps.reduce((sum, gap) => sum + gap.end_us - gap.start_us, 0);
  return (
    <>
      {header}
      <main class="folder">
        <Problem text={[error, ...history.warnings].filter(Boolean).join(". ")} />
        <div class="cards">
          <Card title="From" value={localTime(start)} />
          <Card
            title="To"
            value={localTime(end)}
            note={history.unfinished ? "the last file is unfinished" : ""}
          />
          <Card
            title="Recorded"
            value={length(end - start - missing)}
            note={gaps.length > 0 ? `and ${length(missing)} missing` : ""}
          />
          <Card title="Files" value={count(history.files)} note={format.bytes(history.bytes)} />
        </div>
        <Panel
          name="Over time"
          title={`By the second${history.step_s > 1 ? `, the highest of each ${length(history.step_s * SECOND_US)}` : ""}`}
          tools={
            <>
              <span class="hint">Click a cell, or drag over a range, to open it</span>
              <Legend
                items={[
                  ["not recorded", theme.blocked],
                  ["restart", theme.text],
                ]}
              />
              <Segmented<Measure>
                label="Measure"
                options={MEASURES}
                value={chosen}
                onChange={(view) => go({ view })}
              />
            </>
          }
        >
          <HeatMap
            history={history}
            colour={theme[COLOURS[measure]]}
            format={format}
            show={show}
            onPick={(range, isClick) => (isClick ? around(range.from, range.to) : open(range))}
          />
        </Panel>
        <div class="split" style={{ "--side": "50%" }}>
          <Panel name="Peaks" title="Peaks">
            <Table
              label="Peaks"
              rows={peaks}
              none="None was seen."
              onOpen={({ unix_s }) => around(unix_s * SECOND_US, (unix_s + 1) * SECOND_US)}
              columns={[
                { title: "Time", text: true, cell: ({ unix_s }) => localTime(unix_s * SECOND_US) },
                { title: MEASURES[measure], cell: ({ value }) => show(value) },
              ]}
            />
          </Panel>
          <Panel name="Gaps" title={plural(gaps.length, "gap")}>
            <Table
              label="Gaps"
              rows={gaps}
              none="Every moment was recorded."
              onOpen={(gap) => open({ from: gap.start_us - 4 * MARGIN_US, to: gap.start_us })}
              columns={[
                { title: "From", text: true, cell: (gap) => localTime(gap.start_us) },
                { title: "Length", cell: (gap) => length(gap.end_us - gap.start_us) },
                {
                  title: "Then",
                  cell: (gap) => (gap.restarted ? "a restart" : "the same process"),
                },
              ]}
            />
          </Panel>
        </div>
      </main>
    </>
  );
}

function RangeForm({ history }: { history: History }) {
  const [typed, setTyped] = useState<{ from?: string; to?: string }>({});
  const end = Math.ceil(history.end_unix_us / SECOND_US) * SECOND_US;
  const usual = { from: Math.max(end - 300 * SECOND_US, history.start_unix_us), to: end };
  const text = (key: keyof Range) => typed[key] ?? localTime(usual[key]).replace(" ", "T");
  const time = (key: keyof Range) =>
    typed[key] ? new Date(typed[key]).getTime() * 1000 : usual[key];
  const input = (key: keyof Range, label: string) => (
    <input
      type="datetime-local"
      step={1}
      required
      aria-label={label}
      {...(key === "to" && { min: text("from") })}
      value={text(key)}
      onInput={(event) => setTyped({ ...typed, [key]: event.currentTarget.value })}
    />
  );
  return (
    <form
      class="toolbar"
      onSubmit={(event) => {
        event.preventDefault();
        open({ from: time("from"), to: Math.max(time("to"), time("from") + SECOND_US) });
      }}
    >
      {input("from", "From")}
      {input("to", "To")}
      <button>Open</button>
    </form>
  );
}
