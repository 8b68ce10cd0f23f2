// A file's lines, each with its share of the metric.
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { count, percent } from "../format";
import type { LineRow } from "../wire";
import { tokenize } from "./tokens";

interface Props {
  /** Empty if the text is not to be had. The lines that have figures show all the same. */
  lines: string[];
  figures: LineRow[];
  /** What the shares are of. */
  whole: number;
  show: (value: number) => string;
  selected?: number;
  onSelect: (line: number) => void;
}

/** So many lines are in the page at a time, which is all of most files, so that Ctrl+F works. */
const WINDOW = 3000;

export const FIGURES = {
  innermost: { title: "Here", hint: "The line itself, and what it calls that has no source" },
  own: { title: "Self", hint: "The line itself" },
  total: { title: "Total", hint: "The line and all that it calls" },
} as const;

const KEYS = Object.keys(FIGURES) as (keyof typeof FIGURES)[];

export function Listing({ lines, figures, whole, show, selected, onSelect }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const [moved, setMoved] = useState<{ selected?: number; to: number }>();
  const centre = moved && moved.selected === selected ? moved.to : (selected ?? 1);
  // In steps, so that picking a line nearby moves nothing.
  const wanted = Math.round(centre / 1000) * 1000 - WINDOW / 2;
  const first = Math.max(Math.min(wanted, lines.length - WINDOW), 0);
  const last = Math.min(first + WINDOW, lines.length);

  const code = useMemo(
    () =>
      tokenize(lines.slice(first, last)).map((row) =>
        row.map(([text, kind]) => (kind ? <span class={kind}>{text}</span> : text)),
      ),
    [lines, first, last],
  );
  const byLine = new Map(figures.map((row) => [row.line, row]));
  const beyond = [...byLine.keys()].filter((line) => line > lines.length).sort((a, b) => a - b);
  const numbers = Array.from({ length: last - first }, (_, at) => first + at + 1);
  if (last === lines.length) numbers.push(...beyond.slice(0, WINDOW));
  const hottest = figures.reduce((most, row) => Math.max(most, row.innermost), 1);

  const listed = numbers.includes(centre);
  useLayoutEffect(() => {
    const [frame, row] = [box.current, box.current?.querySelector(`[data-line="${centre}"]`)];
    if (!frame || !row) return;
    const offset = row.getBoundingClientRect().top - frame.getBoundingClientRect().top;
    if (offset < 28 || offset > frame.clientHeight - 24)
      frame.scrollTop += offset - frame.clientHeight * 0.4;
  }, [centre, lines, listed]);

  const more = (hidden: number, where: string, to: number) =>
    hidden > 0 && (
      <p class="rest">
        {count(hidden)} lines {where}
        <button onClick={() => setMoved({ selected, to })}>Show more</button>
      </p>
    );
  return (
    <div class="listing" ref={box} tabIndex={0} role="table" aria-label="Source lines">
      <div role="row" class="heading">
        {KEYS.map((key) => (
          <span role="columnheader" key={key} title={FIGURES[key].hint}>
            {FIGURES[key].title}
          </span>
        ))}
        <span role="columnheader">Tier</span>
        <span role="columnheader">Line</span>
        <span role="columnheader" />
      </div>
      {more(first, "above", first)}
      {numbers.map((line) => {
        const row = byLine.get(line);
        const heat = row && { "--heat": `${Math.round(70 * Math.sqrt(row.innermost / hottest))}%` };
        return (
          <div
            role="row"
            key={line}
            data-line={line}
            aria-current={line === selected}
            style={heat}
            onClick={row && (() => onSelect(line))}
          >
            {row && <Figures row={row} whole={whole} show={show} />}
            <span role="cell" class="number">
              {line}
            </span>
            <code role="cell">
              {line <= last ? code[line - first - 1] : <small>{row?.label.name}</small>}
            </code>
          </div>
        );
      })}
      {more(lines.length - last, "below", last)}
    </div>
  );
}

function Figures({ row, whole, show }: { row: LineRow } & Pick<Props, "whole" | "show">) {
  const tiers = row.tiers.map(([tier, value]) => `${tier}: ${show(value)}`);
  return (
    <>
      {KEYS.map((key) => (
        <span role="cell" key={key} title={show(row[key])}>
          {row[key] > 0 && percent(row[key], whole)}
        </span>
      ))}
      <span role="cell" class="tier" title={tiers.join("\n")}>
        {row.tiers.at(0)?.[0]}
        {tiers.length > 1 && ", …"}
      </span>
    </>
  );
}
