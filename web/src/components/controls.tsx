// The small controls of toolbars and forms.
import type { ComponentChildren } from "preact";
import { METRICS } from "../metrics";
import { useApp, useProfile } from "../state/context";
import { go, GROUPS } from "../state/route";
import type { GroupBy, Metric, Selection } from "../wire";

interface SegmentedProps<T> {
  label: string;
  options: Partial<Record<T & string, string>>;
  value: T;
  onChange: (value: T) => void;
}

export function Segmented<T extends string>({
  label,
  options,
  value,
  onChange,
}: SegmentedProps<T>) {
  return (
    <div class="segmented" role="group" aria-label={label}>
      {(Object.keys(options) as T[]).map((option) => (
        <button
          type="button"
          key={option}
          aria-pressed={option === value}
          onClick={() => onChange(option)}
        >
          {options[option]}
        </button>
      ))}
    </div>
  );
}

interface SwitchProps {
  on: boolean;
  onChange: (on: boolean) => void;
  hint?: string;
  children: ComponentChildren;
}

export function Switch({ on, onChange, hint, children }: SwitchProps) {
  return (
    <label class="switch" title={hint}>
      <input type="checkbox" role="switch" checked={on} onChange={() => onChange(!on)} />
      {children}
    </label>
  );
}

/** The ways to leave frames out of stacks. */
export function FoldSwitches() {
  const { route } = useApp();
  const { overview } = useProfile();
  return (
    <>
      <select
        aria-label="Group by"
        value={route.groupBy}
        onChange={(event) => go({ groupBy: event.currentTarget.value as GroupBy, zoom: [] })}
      >
        {Object.entries(GROUPS).map(([group, title]) => (
          <option key={group} value={group}>
            {title}
          </option>
        ))}
      </select>
      <Switch
        on={route.ownCode}
        onChange={(ownCode) => go({ ownCode, zoom: [] })}
        hint="Show only the program's own methods, each with the time of the other code that it calls"
      >
        Own code only
      </Switch>
      {overview.plumbing && (
        <Switch
          on={route.plumbing}
          onChange={(plumbing) => go({ plumbing, zoom: [] })}
          hint="Show the frames with which the framework starts and resumes tasks"
        >
          Task plumbing
        </Switch>
      )}
    </>
  );
}

/** Says how much idleness the figures leave out. */
export function Idle({ us = 0 }: { us?: number }) {
  const { format } = useApp();
  return us > 0 ? (
    <p class="caveat">
      Set aside: {format.time(us)} of idle pool threads and accept loops.{" "}
      <button class="link" onClick={() => go({ idle: true, zoom: [] })}>
        Count it
      </button>
    </p>
  ) : null;
}

export function InvertSwitch() {
  const { route } = useApp();
  return (
    <Switch
      on={route.inverted}
      onChange={(inverted) => go({ inverted, zoom: [] })}
      hint="Start from the innermost frames, and follow their callers"
    >
      Invert
    </Switch>
  );
}

export function Search({ label }: { label: string }) {
  const { route } = useApp();
  return (
    <label class="search">
      <input
        type="search"
        aria-label={label}
        aria-keyshortcuts="/"
        placeholder={label}
        spellcheck={false}
        value={route.search}
        onInput={(event) => go({ search: event.currentTarget.value }, "search")}
      />
    </label>
  );
}

/** What the route selects, for `metric` or else for the metric that the user chose. */
export function useSelection(metric?: Metric, type_name: string | null = null): Selection {
  const { route } = useApp();
  const { overview, filter } = useProfile();
  metric ??= route.metric ?? overview.metrics.at(0) ?? "cpu";
  const { ownCode: own_code, groupBy: group_by, idle } = route;
  return { filter, metric, own_code, fold_tasks: !route.plumbing, group_by, idle, type_name };
}

export function MetricPicker() {
  const { overview } = useProfile();
  const { metric } = useSelection();
  return (
    <select
      aria-label="Metric"
      value={metric}
      onChange={(event) => go({ metric: event.currentTarget.value as Metric, zoom: [] })}
    >
      {(Object.keys(METRICS) as Metric[]).map((option) => (
        <option key={option} value={option}>
          {METRICS[option].title + (overview.metrics.includes(option) ? "" : " (none)")}
        </option>
      ))}
    </select>
  );
}
