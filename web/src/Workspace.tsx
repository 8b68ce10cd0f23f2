// The frame round an open recording: the header, the overview strip and the tabs.
import type { ComponentType } from "preact";
import { useCallback, useEffect, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { useQuery } from "./backend/useQuery";
import { Brand } from "./components/Brand";
import { Empty } from "./components/Empty";
import { FilterChips, OverviewStrip, RangeChip } from "./components/OverviewStrip";
import { isShortcut, Shortcuts } from "./components/Shortcuts";
import { ThreadPicker } from "./components/ThreadPicker";
import { baseName, commandLine, formats } from "./format";
import { toAllocatingLine, toSource } from "./source/link";
import { AppContext, ProfileContext, useApp, useProfile } from "./state/context";
import { address, backToTab, filterOf, go, toTab, UNFILTERED } from "./state/route";
import { Allocations } from "./tabs/Allocations";
import { Compare } from "./tabs/Compare";
import { Exceptions } from "./tabs/Exceptions";
import { Flame } from "./tabs/Flame";
import { Gc } from "./tabs/Gc";
import { Heap } from "./tabs/Heap";
import { Jit } from "./tabs/Jit";
import { Locks } from "./tabs/Locks";
import { Memory } from "./tabs/Memory";
import { Methods } from "./tabs/Methods";
import { Requests } from "./tabs/Requests";
import { SettingsTab } from "./tabs/SettingsTab";
import { Source } from "./tabs/Source";
import { Summary } from "./tabs/Summary";
import { Timeline } from "./tabs/Timeline";
import type { Overview } from "./wire";

interface Tab {
  id: string;
  title: string;
  key: string;
  Body: ComponentType;
  /** Whether the recording has anything for the tab. */
  filled?: (overview: Overview) => boolean;
}

const COMPARE: Tab = { id: "compare", title: "Compare", key: "c", Body: Compare };
// prettier-ignore
const TABS: Tab[] = [
  { id: "summary", title: "Summary", key: "1", Body: Summary },
  { id: "flame", title: "Flame graph", key: "2", Body: Flame },
  { id: "methods", title: "Methods", key: "3", Body: Methods },
  { id: "source", title: "Source", key: "s", Body: Source, filled: (o) => o.no_lines === null },
  { id: "timeline", title: "Timeline", key: "4", Body: Timeline },
  { id: "requests", title: "Requests", key: "r", Body: Requests, filled: (o) => o.no_requests === null },
  { id: "allocations", title: "Allocations", key: "5", Body: Allocations, filled: (o) => o.metrics.includes("alloc") },
  { id: "memory", title: "Memory", key: "m", Body: Memory, filled: (o) => o.has_memory },
  { id: "heap", title: "Heap", key: "h", Body: Heap, filled: (o) => o.snapshots.length > 0 },
  { id: "exceptions", title: "Exceptions", key: "6", Body: Exceptions, filled: (o) => o.metrics.includes("exceptions") },
  { id: "gc", title: "GC", key: "7", Body: Gc, filled: (o) => o.collections > 0 },
  { id: "jit", title: "JIT", key: "8", Body: Jit, filled: (o) => o.compilations > 0 },
  { id: "locks", title: "Locks", key: "9", Body: Locks, filled: (o) => o.metrics.includes("lock") },
  { id: "settings", title: "Settings", key: "0", Body: SettingsTab },
];

export function Workspace() {
  const app = useApp();
  const { route, backend, settings } = app;
  const { data: overview, error } = useQuery({ kind: "overview" });
  const located = useMemo(() => new Set(overview?.located), [overview]);
  const profile = useMemo(() => {
    if (!overview) return null;
    const whole = { from: overview.from_us, to: Math.max(overview.to_us, overview.from_us + 1) };
    return { overview, filter: filterOf(route), whole, range: route.range ?? whole, located };
  }, [overview, route, located]);

  const sampleUs = overview?.sample_us;
  const byClock = settings.times === "auto" ? overview?.joined : settings.times === "clock";
  const startUs = byClock && overview?.started_unix_us ? overview.started_unix_us : null;
  const format = useMemo(() => formats(settings, sampleUs, startUs), [settings, sampleUs, startUs]);

  if (!profile) {
    return (
      <>
        <header class="top">
          <Brand />
        </header>
        <Empty title={error ? "The recording cannot be opened" : "Opening the recording…"}>
          {error && <p>{error}</p>}
          {error && route.span && <BackToFolder />}
          {error && backend.hasStartPage && !route.span && <a href="#">Back to the start page</a>}
        </Empty>
      </>
    );
  }
  return (
    <AppContext.Provider value={{ ...app, format }}>
      <ProfileContext.Provider value={profile}>
        <Header />
        <OverviewStrip />
        <Tabs />
      </ProfileContext.Provider>
    </AppContext.Provider>
  );
}

function BackToFolder() {
  const { route } = useApp();
  const overview = address(route, { ...toTab(""), ...UNFILTERED, span: null });
  return route.span && <a href={overview}>The whole folder</a>;
}

function Header() {
  const { overview } = useProfile();
  const windows = overview.platform.startsWith("windows");
  const command = commandLine(
    overview.command.map((word) => (/^(\/|\w:\\)/.test(word) && baseName(word)) || word),
    windows,
  );
  useEffect(() => {
    document.title = `${overview.name || command || "Recording"} · Flarewalk`;
  }, [overview, command]);
  return (
    <header class="top">
      <Brand />
      <h1 title={commandLine(overview.command, windows)}>
        {overview.name && <strong>{overview.name}</strong>}
        <code>{command}</code>
      </h1>
      <BackToFolder />
      <FilterChips />
      <RangeChip />
      <ThreadPicker />
      <Shortcuts />
    </header>
  );
}

function Tabs() {
  const { route } = useApp();
  const { overview } = useProfile();
  const tabs = useMemo(() => (overview.baseline ? [COMPARE, ...TABS] : TABS), [overview]);
  const isOnlyHeap =
    overview.threads.length === 0 && overview.snapshots.length > 0 && !overview.baseline;
  const first = isOnlyHeap ? "heap" : tabs[0].id;
  const current = tabs.find((tab) => tab.id === (route.tab || first)) ?? tabs[0];
  const type = ["heap", "allocations"].includes(current.id) ? route.selected : "";
  // The selected type goes along to its source.
  const open = useCallback(
    (id: string) =>
      id === "source" && type
        ? toAllocatingLine(type, overview)
        : backToTab(id, route.left[id] ?? (id === first ? route.left[""] : "")),
    [type, overview, route.left, first],
  );
  const list = useRef<HTMLElement>(null);

  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      if (!isShortcut(event)) return;
      const tab = tabs.find((tab) => tab.key === event.key);
      const row = (event.target as Element).closest("tr, li, summary");
      const method = row?.querySelector<HTMLElement>("[data-method]")?.dataset.method;
      if (event.key === "s" && method) go(toSource(Number(method)));
      else if (tab) go(open(tab.id));
      else if (event.key === "/")
        document.querySelector<HTMLElement>("main [type=search]")?.focus();
      else return;
      event.preventDefault();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [tabs, open]);

  const onArrow = (event: KeyboardEvent) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || event.altKey) return;
    const next = (tabs.indexOf(current) + step + tabs.length) % tabs.length;
    go(open(tabs[next].id));
    list.current?.querySelectorAll("a")[next].focus();
  };

  return (
    <>
      <nav class="tabs" role="tablist" aria-label="Views" ref={list} onKeyDown={onArrow}>
        {tabs.map((tab) => (
          <a
            key={tab.id}
            id={`tab-${tab.id}`}
            role="tab"
            href={address(route, open(tab.id))}
            aria-selected={tab === current}
            aria-keyshortcuts={tab.key}
            tabIndex={tab === current ? 0 : -1}
            class={tab.filled?.(overview) === false ? "unfilled" : ""}
          >
            {tab.title}
          </a>
        ))}
      </nav>
      <main role="tabpanel" aria-labelledby={`tab-${current.id}`} class={current.id}>
        <current.Body />
      </main>
    </>
  );
}
