// Figures as text, in the units that the user chose.
import { METRICS } from "./metrics";
import type { Settings } from "./state/settings";
import type { Metric, ThreadInfo } from "./wire";

type Units = readonly (readonly [name: string, size: number])[];

const powers = (base: number, ...names: string[]): Units =>
  names.map((name, power) => [name, base ** power]);
const BINARY = powers(1024, "B", "KiB", "MiB", "GiB", "TiB");
const DECIMAL = powers(1000, "B", "kB", "MB", "GB", "TB");
const TIME: Units = [["ns", 1e-3], ...powers(1000, "µs", "ms", "s")];

const NUMBERS = Array.from(
  { length: 10 },
  (_, digits) =>
    new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }),
);

export const count = (value: number) => NUMBERS[0].format(value);

export const plural = (value: number, noun: string) =>
  `${count(value)} ${noun}${value === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

export function percent(part: number, whole: number): string {
  const value = whole > 0 ? (100 * part) / whole : 0;
  return value > 0 && value < 0.05 ? "<0.1%" : `${NUMBERS[1].format(value)}%`;
}

/** Three significant digits, or all of the digits before the point. */
function scaled(value: number, units: Units): string {
  const magnitude = Math.abs(value);
  const [name, size] = units.findLast(([, size]) => magnitude >= size * 0.9995) ?? units[0];
  const shown = magnitude / size;
  const whole = shown === 0 || (Number.isInteger(shown) && size <= 1) || name === "B";
  const digits = whole ? 0 : 2 - Math.floor(Math.log10(shown * 1.0005));
  const text = NUMBERS[Math.min(Math.max(digits, 0), 9)].format(value / size);
  return value === 0 && units.length > 1 ? "0" : `${text} ${name}`;
}

/** Such as `2026-01-31 03:08:12`. */
export function localTime(unixUs: number): string {
  const date = new Date(Math.floor(unixUs / 1000));
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return Number.isNaN(shifted.getTime())
    ? "?"
    : shifted.toISOString().slice(0, 19).replace("T", " ");
}

/** Such as `7.25 s` or `2 h 5 min`. */
export function length(us: number): string {
  const minutes = Math.round(us / 6e7);
  if (us < 12e7) return scaled(us, TIME);
  return [
    minutes >= 60 && `${count(Math.floor(minutes / 60))} h`,
    minutes % 60 > 0 && `${minutes % 60} min`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** Midnight goes by its date, where the step is a minute or more. */
function clockTime(unixUs: number, step: number): string {
  const [date, time = ""] = localTime(unixUs).split(" ");
  if (step >= 6e7) return time === "00:00:00" ? date : time.slice(0, 5);
  const digits = Math.min(Math.ceil(-Math.log10(step / 1e6) - 1e-9), 6);
  const fraction = String(Math.floor(unixUs) % 1e6).padStart(6, "0");
  return digits > 0 ? `${time}.${fraction.slice(0, digits)}` : time;
}

/**
 * With `sampleUs`, times are only counts of samples, at so many µs for one.
 * With `startUs`, which is time zero since 1970, moments are told by the clock.
 */
export function formats(
  { timeUnit, sizeUnit }: Pick<Settings, "timeUnit" | "sizeUnit">,
  sampleUs = 0,
  startUs: number | null = null,
) {
  const only = (units: Units, unit: string) =>
    unit === "auto" ? units : units.filter(([name]) => name === unit);
  const timeUnits = only(TIME, timeUnit === "us" ? "µs" : timeUnit);
  const sizeUnits = sizeUnit === "binary" ? BINARY : only(DECIMAL, sizeUnit);
  const samples = (us: number) =>
    `${(us / sampleUs).toLocaleString("en")} ${us === sampleUs ? "sample" : "samples"}`;
  const time = sampleUs > 0 ? samples : (us: number) => scaled(us, timeUnits);
  const bytes = (value: number) => scaled(value, sizeUnits);
  const byUnit = { time, bytes, count, nanoseconds: (ns: number) => time(ns / 1000) };
  return {
    time,
    bytes,
    /** What the local clock reads at a time, less that time. */
    clockOffset: (us: number) =>
      startUs === null ? null : startUs - new Date((startUs + us) / 1000).getTimezoneOffset() * 6e7,
    metric: (metric: Metric) => byUnit[METRICS[metric].unit],
    /** A time since the start, with the digits that tell it from one `step` µs away. */
    moment: (us: number, step = 1000): string => {
      if (sampleUs > 0) return count(us / sampleUs);
      if (startUs !== null) return clockTime(startUs + us, step);
      const [name, size] = timeUnits[timeUnits.length - 1];
      const digits = Math.ceil(-Math.log10(step / size) - 1e-9);
      return `${NUMBERS[Math.min(Math.max(digits, 0), 9)].format(us / size)} ${name}`;
    },
  };
}

export type Formats = ReturnType<typeof formats>;

/** The words of a command, quoted so that it can be pasted into a shell. */
export function commandLine(words: string[], windows = false): string {
  const plain = windows ? /^[\p{L}\d_@+=:,./\\-]+$/u : /^[\p{L}\d_@%+=:,./-]+$/u;
  const quote = (word: string) =>
    windows
      ? `"${word.replace(/(\\*)("|$)/g, (_, slashes: string, end: string) => slashes + slashes + (end && '\\"'))}"`
      : `'${word.replaceAll("'", "'\\''")}'`;
  return words.map((word) => (plain.test(word) ? word : quote(word))).join(" ");
}

/** A recording may come from either system, so either slash ends a folder. */
export const baseName = (path: string) =>
  path.slice(Math.max(path.lastIndexOf("/"), path.lastIndexOf("\\")) + 1);

/** Such as `Cart.cs:12`. Line 0 stands for a line of that file which is not known. */
export const placeName = (path: string, line: number) => `${baseName(path)}:${line || "?"}`;

export const sentence = (text: string) =>
  text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, ".");

export const threadName = (thread: ThreadInfo) => thread.name || "Thread";

/** Where each dotted part of a name starts, and where the last ends. C++ and Rust paths likewise. */
function partsOf(name: string): [starts: number[], end: number] {
  const starts = [0];
  if (/^\[|\+0x[\da-f]+$/.test(name)) return [starts, name.length];
  for (let at = 0, depth = 0; at < name.length; at++) {
    const char = name[at];
    if (char === "(" && depth === 0 && at > 0) return [starts, at];
    else if (char === "<" || char === "[") depth++;
    else if (char === ">" || char === "]") depth--;
    else if (depth === 0 && char === "." && name[at - 1] !== ".") starts.push(at + 1);
    else if (depth === 0 && char === ":" && name[at - 1] === ":") starts.push(at + 1);
  }
  return [starts, name.length];
}

/** Splits `Shop.Cart.Add(int)` into `Shop.`, `Cart.Add` and `(int)`. */
export function splitName(name: string): [scope: string, core: string, parameters: string] {
  const [starts, end] = partsOf(name);
  const start = starts.at(-2) ?? 0;
  return [name.slice(0, start), name.slice(start, end), name.slice(end)];
}

/** Splits `Cart.Add` into `Cart.` and `Add`. */
export function splitCore(core: string): [type: string, member: string] {
  const start = partsOf(core)[0].at(-1);
  return [core.slice(0, start), core.slice(start)];
}

/** The rule of every search box, as on the server: either case, and `*` for any run of text. */
export function matcher(search: string): (text: string) => boolean {
  const parts = search.trim().toLowerCase().split("*");
  return (text) => {
    const lower = text.toLowerCase();
    let from = 0;
    return parts.every((part) => {
      const at = lower.indexOf(part, from);
      from = at + part.length;
      return at >= 0;
    });
  };
}

export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);
