import type { ComponentChildren } from "preact";
import { Panel } from "../components/blocks";
import { Segmented } from "../components/controls";
import { useApp } from "../state/context";
import { CHOICES, DEFAULTS, type Settings } from "../state/settings";

export function SettingsTab() {
  const { settings, change } = useApp();
  const row = (title: string, detail: string, control: ComponentChildren) => (
    <div class="setting">
      <div>
        {title}
        <small>{detail}</small>
      </div>
      {control}
    </div>
  );
  const choice = (key: keyof typeof CHOICES, title: string, detail: string) =>
    row(
      title,
      detail,
      <Segmented<string>
        label={title}
        options={CHOICES[key]}
        value={settings[key]}
        onChange={(value) => change({ [key]: value })}
      />,
    );
  const threshold = (
    key: Exclude<keyof Settings, keyof typeof CHOICES>,
    title: string,
    detail: string,
    unit: string,
  ) =>
    row(
      title,
      detail,
      <span class="with-unit">
        <input
          type="number"
          aria-label={title}
          min={0}
          max={unit === "%" ? 100 : undefined}
          step="any"
          required
          value={settings[key]}
          onChange={({ currentTarget: input }) =>
            input.reportValidity() && change({ [key]: input.valueAsNumber })
          }
        />
        <small>{unit}</small>
      </span>,
    );
  return (
    <>
      <Panel name="Appearance" title="Appearance">
        {choice("theme", "Theme", "System follows your desktop.")}
        {choice("colouring", "Colouring", "What the colour of a frame stands for.")}
        {choice("times", "Moments", "Automatic takes the clock for a folder.")}
        {choice("timeUnit", "Time unit", "One fixed unit makes columns easier to compare.")}
        {choice("sizeUnit", "Size unit", "A kB is 1,000 bytes, and a binary KiB is 1,024.")}
      </Panel>
      <Panel name="Thresholds" title="Thresholds">
        {threshold(
          "minSharePercent",
          "Smallest share",
          "Flame graphs and Methods leave out frames below this share of the total.",
          "%",
        )}
        {threshold(
          "longPauseMs",
          "Long GC pause",
          "The GC tab marks pauses from this length.",
          "ms",
        )}
        {threshold(
          "slowCompileMs",
          "Slow compilation",
          "The JIT tab marks compilations from this length.",
          "ms",
        )}
        {threshold("longWaitMs", "Long wait", "The Locks tab marks waits from this length.", "ms")}
      </Panel>
      <div class="toolbar">
        <span class="hint">Settings are remembered for every recording.</span>
        <button class="push" onClick={() => change(DEFAULTS)}>
          Restore defaults
        </button>
      </div>
    </>
  );
}
