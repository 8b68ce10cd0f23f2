// The small controls of toolbars and forms.
import type { ComponentChildren } from "preact";
import { METRICS } from "../metrics";
import { useApp, useProfile } from "../state/context";
import { go } from "../state/route";
import type { Metric, Selection } from "../wire";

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
      <Switch
        on={route.ownCode}
        onChange={(ownCode) => go({ ownCode, zoom: [] })}
        hint="Fold each run of framework, runtime and native frames into its first frame"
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
  return { filter, metric, own_code: route.ownCode, fold_tasks: !route.plumbing, type_name };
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
