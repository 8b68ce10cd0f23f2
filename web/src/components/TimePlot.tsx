// A canvas with time across it, on which the user picks the range that filters every tab.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Formats } from "../format";
import { SMALL_FONT, type Theme } from "../palette";
import { useApp } from "../state/context";
import { go, type Range } from "../state/route";
import { afterKey, fit, pan, ticks, zoom } from "../viewport";
import { placeOf, prepare, useSize, type Size } from "./canvas";
import { Tooltip } from "./Tooltip";

export interface Plot extends Size {
  context: CanvasRenderingContext2D;
  shown: Range;
  x: (us: number) => number;
}

interface Props {
  label: string;
  shown: Range;
  /** The limits of the range that can be picked. Without them the plot only shows. */
  whole?: Range;
  /** The picked range, if it is only a part of what is shown. Its edges and body can be dragged. */
  picked?: Range | null;
  draw: (plot: Plot) => void;
  describe?: (us: number, y: number) => ComponentChildren;
  onClick?: (y: number, us: number) => void;
}

/** How near to an edge a press grabs it, and how far a press may move and still be a click. */
const GRIP = 5;

export function setRange(range: Range, whole: Range, gesture = ""): void {
  go({ range: range.from <= whole.from && range.to >= whole.to ? null : range }, gesture);
}

/** Ctrl and the wheel zoom, as does a pinch; Shift and the wheel pan, as does a sideways swipe. */
export function onTimeWheel(event: WheelEvent, range: Range, whole: Range, anchor: number): void {
  const sideways = event.shiftKey ? event.deltaX + event.deltaY : event.deltaX;
  if (event.ctrlKey || event.metaKey) {
    const factor = 2 ** Math.min(Math.max(event.deltaY / 150, -1), 1);
    setRange(zoom(range, factor, anchor, whole), whole, "wheel");
  } else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) {
    setRange(pan(range, sideways / 1000, whole), whole, "wheel");
  } else {
    return;
  }
  event.preventDefault();
}

export function TimePlot({ label, shown, whole, picked, draw, describe, onClick }: Props) {
  const { theme, format } = useApp();
  const box = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const size = useSize(box);
  const [pointer, setPointer] = useState<{ x: number; y: number; event: MouseEvent } | null>(null);
  const [pressX, setPressX] = useState<number | null>(null);

  const span = shown.to - shown.from;
  const x = (us: number) => ((us - shown.from) / span) * size.width;
  const timeAt = (px: number) => shown.from + Math.min(Math.max(px / size.width, 0), 1) * span;
  const grip = (px: number) => {
    if (!picked) return "new";
    if (Math.abs(px - x(picked.from)) <= GRIP) return "from";
    if (Math.abs(px - x(picked.to)) <= GRIP) return "to";
    return px > x(picked.from) && px < x(picked.to) ? "body" : "new";
  };
  const draggedTo = (px: number): Range | null => {
    if (pressX === null || !whole || Math.abs(px - pressX) < GRIP) return null;
    const held = grip(pressX);
    if (picked && held === "body") {
      return fit(picked.from + timeAt(px) - timeAt(pressX), picked.to - picked.from, whole);
    }
    const fixed =
      !picked || held === "new" ? timeAt(pressX) : held === "to" ? picked.from : picked.to;
    return fit(Math.min(fixed, timeAt(px)), Math.abs(timeAt(px) - fixed), whole);
  };
  const dragged = pointer && draggedTo(pointer.x);
  const marked = dragged ?? picked;

  useLayoutEffect(() => {
    const context = prepare(canvas.current, size);
    if (!context) return;
    draw({ ...size, context, shown, x });
    if (marked) drawMarked(context, size, x(marked.from), x(marked.to), theme);
  });

  const tip = dragged
    ? format.time(dragged.to - dragged.from)
    : pointer && describe?.(Math.min(timeAt(pointer.x), shown.to - span / 1e6), pointer.y);
  return (
    <div
      class="plot"
      ref={box}
      role={whole ? "application" : "img"}
      aria-label={label}
      tabIndex={whole ? 0 : undefined}
      data-grip={whole && grip(pressX ?? pointer?.x ?? -GRIP * 2)}
      onPointerDown={(event) => {
        if (event.button !== 0) return;
        event.currentTarget.setPointerCapture(event.pointerId);
        setPressX(placeOf(event).x);
      }}
      onPointerMove={(event) => setPointer({ ...placeOf(event), event })}
      onPointerLeave={() => setPointer(null)}
      onPointerCancel={() => setPressX(null)}
      onPointerUp={(event) => {
        const range = draggedTo(placeOf(event).x);
        if (range && whole) setRange(range, whole);
        else if (pressX !== null) onClick?.(placeOf(event).y, timeAt(placeOf(event).x));
        setPressX(null);
      }}
      onDblClick={() => whole && !onClick && setRange(whole, whole)}
      onWheel={(event) => {
        const anchor = picked ? 0.5 : placeOf(event).x / size.width;
        if (whole) onTimeWheel(event, picked ?? shown, whole, anchor);
      }}
      onKeyDown={(event) => {
        if (!whole || event.ctrlKey || event.metaKey || event.altKey) return;
        const range = afterKey(event.key, event.shiftKey, picked ?? shown, whole);
        if (!range) return;
        event.preventDefault();
        setRange(range, whole, "keys");
      }}
    >
      <canvas ref={canvas} />
      {pointer && !dragged && <div class="hairline" style={{ left: pointer.x }} />}
      {pointer && tip && (
        <Tooltip x={pointer.event.clientX} y={pointer.event.clientY}>
          {tip}
        </Tooltip>
      )}
    </div>
  );
}

function drawMarked(
  context: CanvasRenderingContext2D,
  size: Size,
  left: number,
  right: number,
  theme: Theme,
) {
  context.fillStyle = theme.veil;
  context.fillRect(0, 0, left, size.height);
  context.fillRect(right, 0, size.width - right, size.height);
  context.fillStyle = theme.accent;
  for (const edge of [left, right]) {
    context.fillRect(Math.round(edge) - 0.5, 0, 1.5, size.height);
    context.beginPath();
    context.roundRect(Math.round(edge) - 2.5, size.height / 2 - 9, 5.5, 18, 3);
    context.fill();
  }
}

export const AXIS_HEIGHT = 16;

/** Grid lines down the whole plot, and their times along its top unless `labelled` is false. */
export function drawAxis(
  { context, width, height, shown, x }: Plot,
  theme: Theme,
  format: Formats,
  labelled = true,
) {
  const offset = format.clockOffset(shown.from);
  const { step, times } = ticks(shown, width / (offset === null ? 80 : 100), offset);
  context.font = SMALL_FONT;
  context.textBaseline = "alphabetic";
  for (const time of times) {
    context.fillStyle = theme.grid;
    context.fillRect(Math.round(x(time)), 0, 1, height);
    context.fillStyle = theme.muted;
    const text = labelled ? format.moment(time, step) : "";
    if (x(time) + context.measureText(text).width + 4 < width)
      context.fillText(text, x(time) + 4, 12);
  }
}
