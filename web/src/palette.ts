// The colours of everything drawn on a canvas. The page's own are in styles/base.css.
import type { Settings } from "./state/settings";
import type { Category, Label } from "./wire";

const LIGHT = {
  dark: false,
  text: "#1c2027",
  muted: "#646c7a",
  grid: "#e7e9ee",
  veil: "rgba(246, 247, 249, 0.7)",
  accent: "#d4500f",
  faded: "#eceef2",
  match: "#f59ae0",
  cpu: "#f08c42",
  queued: "#fbd9bd",
  blocked: "#dde1e8",
  lock: "#9461e0",
  waiting: "#c9b3ee",
  alloc: "#35a79c",
  heap: "#2f6fdb",
  gc: "#d9a406",
  jit: "#3a9be8",
  exception: "#dc3545",
};

export type Theme = typeof LIGHT;

const DARK: Theme = {
  dark: true,
  text: "#eef0f4",
  muted: "#98a1b0",
  grid: "#2a2f39",
  veil: "rgba(17, 19, 24, 0.7)",
  accent: "#ff8a47",
  faded: "#262b34",
  match: "#a8308f",
  cpu: "#e8853d",
  queued: "#6e4527",
  blocked: "#3f4654",
  lock: "#ab82ee",
  waiting: "#64528c",
  alloc: "#35b0a3",
  heap: "#6ea3ff",
  gc: "#e8c03a",
  jit: "#55b0f5",
  exception: "#ff6470",
};

export const THEMES = { light: LIGHT, dark: DARK };

export const FONT = "12px Inter, system-ui, sans-serif";
export const SMALL_FONT = "11px Inter, system-ui, sans-serif";

export const CATEGORIES: Record<Category, { title: string; hue: number; saturation: number }> = {
  own: { title: "Own code", hue: 28, saturation: 95 },
  framework: { title: "Framework", hue: 212, saturation: 75 },
  libraries: { title: "Libraries", hue: 345, saturation: 62 },
  jit: { title: "JIT", hue: 190, saturation: 70 },
  gc: { title: "GC", hue: 52, saturation: 72 },
  runtime: { title: "Runtime", hue: 266, saturation: 58 },
  native: { title: "Native", hue: 140, saturation: 38 },
  type: { title: "Type", hue: 166, saturation: 55 },
  profiler: { title: "Profiler", hue: 20, saturation: 16 },
  unknown: { title: "Unknown", hue: 220, saturation: 8 },
};

function tint(theme: Theme, hue: number, saturation: number, shade = 0): string {
  return theme.dark
    ? `hsl(${hue} ${saturation * 0.7}% ${35 + shade}%)`
    : `hsl(${hue} ${saturation}% ${77 + shade}%)`;
}

export function categoryColour(category: Category, theme: Theme): string {
  return tint(
    theme,
    CATEGORIES[category].hue,
    CATEGORIES[category].saturation,
    theme.dark ? 8 : -8,
  );
}

/** There are few distinct colours, so that the frames of each can be drawn in one go. */
export function frameColour(label: Label, colouring: Settings["colouring"], theme: Theme): string {
  const variant = (hash(label.name) % 5) - 2;
  if (label.category === "unknown") return tint(theme, 220, 10, theme.dark ? -8 : 9);
  const code = label.category !== "type";
  if (code && colouring === "module")
    return tint(theme, (hash(label.module) % 18) * 20, 65, variant);
  if (code && colouring === "name") return tint(theme, 6 + (hash(label.name) % 11) * 4, 92, -3);
  const { hue, saturation } = CATEGORIES[label.category];
  return tint(theme, hue + variant * 2, saturation, variant * 1.5);
}

/** Red for growth and blue for shrinkage, deeper as `change` nears 1 or -1. */
export function changeColour(change: number, theme: Theme): string {
  if (change === 0) return tint(theme, 220, 8, theme.dark ? -8 : 10);
  const step = Math.ceil(Math.min(Math.abs(change), 1) * 6);
  return tint(
    theme,
    change > 0 ? 4 : 214,
    40 + step * 9,
    theme.dark ? step * 3 - 8 : 12 - step * 3.5,
  );
}

function hash(text: string): number {
  let value = 0x811c9dc5;
  for (let at = 0; at < text.length; at++)
    value = Math.imul(value ^ text.charCodeAt(at), 0x1000193);
  return value >>> 8;
}
