// The user's preferences. A stored value that this version doesn't know falls back to its default.

export const CHOICES = {
  theme: { system: "System", light: "Light", dark: "Dark" },
  timeUnit: { auto: "Automatic", s: "s", ms: "ms", us: "µs" },
  sizeUnit: {
    auto: "Automatic",
    binary: "Automatic, binary",
    MB: "MB",
    kB: "kB",
    B: "Bytes",
  },
  times: { auto: "Automatic", start: "From the start", clock: "By the clock" },
  colouring: { origin: "Category", module: "Module", name: "Classic" },
} as const;

type Choices = { -readonly [Key in keyof typeof CHOICES]: keyof (typeof CHOICES)[Key] };

export interface Settings extends Choices {
  /** Frames and methods with a smaller share are left out. */
  minSharePercent: number;
  longPauseMs: number;
  slowCompileMs: number;
  longWaitMs: number;
}

export const DEFAULTS: Settings = {
  theme: "system",
  timeUnit: "auto",
  sizeUnit: "auto",
  times: "auto",
  colouring: "origin",
  minSharePercent: 0,
  longPauseMs: 10,
  slowCompileMs: 10,
  longWaitMs: 50,
};

export function parseSettings(json: string | null): Settings {
  let stored: Record<string, unknown>;
  try {
    stored = { ...(JSON.parse(json ?? "{}") as object) };
  } catch {
    return DEFAULTS;
  }
  const valid = (key: string, value: unknown) =>
    key in CHOICES
      ? typeof value === "string" && Object.hasOwn(CHOICES[key as keyof Choices], value)
      : typeof value === "number" && value >= 0;
  const known = Object.keys(DEFAULTS).filter((key) => valid(key, stored[key]));
  return { ...DEFAULTS, ...Object.fromEntries(known.map((key) => [key, stored[key]])) };
}
