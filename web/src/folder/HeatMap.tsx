// Every second of a folder as a cell, under a bar for the highest of each column.
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { placeOf, prepare, useSize, type Size } from "../components/canvas";
import { AXIS_HEIGHT, drawAxis } from "../components/TimePlot";
import { Tooltip } from "../components/Tooltip";
import type { Formats } from "../format";
import type { Theme } from "../palette";
import { useApp } from "../state/context";
import type { Range } from "../state/route";
import type { History } from "../wire";
import { layOut, type Grid } from "./grid";

const BARS_HEIGHT = 56;
const TOP = AXIS_HEIGHT + BARS_HEIGHT + 4;
const NARROWEST_COLUMN = 2;
/** How far a press may move and still be a click. */
const GRIP = 4;

interface Props {
  history: History;
  colour: string;
  format: Formats;
  show: (value: number) => string;
  onPick: (range: Range, isClick: boolean) => void;
}

export function HeatMap({ history, colour, format, show, onPick }: Props) {
  const { theme } = useApp();
  const box = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const size = useSize(box);
  const grid = useMemo(() => layOut(history, size.width / NARROWEST_COLUMN), [history, size.width]);
  const [pointer, setPointer] = useState<{ x: number; y: number; event: MouseEvent } | null>(null);
  const [press, setPress] = useState<{ x: number; y: number } | null>(null);

  useLayoutEffect(() => {
    const context = prepare(canvas.current, size);
    if (context) draw(context, size, grid, history, colour, theme, format);
  }, [size, grid, history, colour, theme, format]);

  // A bar stands for the highest cell below it.
  const cellAt = ({ x, y }: { x: number; y: number }) => {
    const at = (down: number) => grid.cellAt(x / size.width, down);
    if (y >= TOP) return at((y - TOP) / (size.height - TOP));
    const column = Array.from({ length: grid.rows }, (_, row) => at((row + 0.5) / grid.rows));
    return column.reduce((a, b) => (b.value > a.value ? b : a));
  };
  const dragged = (place: { x: number; y: number }) => {
    if (!press || Math.hypot(place.x - press.x, place.y - press.y) < GRIP) return null;
    const [a, b] = [cellAt(press), cellAt(place)];
    return { from: Math.min(a.from, b.from), to: Math.max(a.to, b.to) };
  };
  const [cell, range] = pointer ? [cellAt(pointer), dragged(pointer)] : [];
  const moment = (us: number) => format.moment(us, 1e6);
  return (
    <div
      class="plot"
      ref={box}
      role="img"
      aria-label="Heat map"
      data-grip="new"
      onPointerDown={(event) => {
        if (event.button !== 0) return;
        event.currentTarget.setPointerCapture(event.pointerId);
        setPress(placeOf(event));
      }}
      onPointerMove={(event) => setPointer({ ...placeOf(event), event })}
      onPointerLeave={() => setPointer(null)}
      onPointerCancel={() => setPress(null)}
      onPointerUp={(event) => {
        const [range, cell] = [dragged(placeOf(event)), cellAt(placeOf(event))];
        if (range || (press && cell.value >= 0)) onPick(range ?? cell, !range);
        setPress(null);
      }}
    >
      <canvas ref={canvas} />
      {pointer && press && range && (
        <div
          class="swept"
          style={{ left: Math.min(press.x, pointer.x), width: Math.abs(press.x - pointer.x) }}
        />
      )}
      {pointer && cell && (
        <Tooltip x={pointer.event.clientX} y={pointer.event.clientY}>
          {range
            ? `${moment(range.from)} – ${moment(range.to)}`
            : `${moment(cell.from)}: ${cell.value < 0 ? "not recorded" : show(cell.value)}`}
        </Tooltip>
      )}
    </div>
  );
}

function draw(
  context: CanvasRenderingContext2D,
  size: Size,
  { rows, columns, span, values }: Grid,
  { gaps }: History,
  colour: string,
  theme: Theme,
  format: Formats,
) {
  const x = (us: number) => ((us - span.from) / (span.to - span.from)) * size.width;
  drawAxis({ ...size, context, shown: span, x }, theme, format);
  const most = values.reduce((a, b) => Math.max(a, b), 1);
  const left = (column: number) => Math.round((column * size.width) / columns);
  const top = (row: number) => TOP + Math.round((row * (size.height - TOP)) / rows);
  context.clearRect(0, TOP, size.width, size.height);
  for (let column = 0; column < columns; column++) {
    const [own, width] = [
      values.subarray(column * rows, (column + 1) * rows),
      left(column + 1) - left(column),
    ];
    own.forEach((value, row) => {
      context.fillStyle = value < 0 ? theme.blocked : colour;
      context.globalAlpha = value < 0 ? 1 : 0.04 + 0.96 * (value / most) ** 1.5;
      context.fillRect(left(column), top(row), width, top(row + 1) - top(row));
    });
    const height = (Math.max(...own, 0) / most) * BARS_HEIGHT;
    [context.fillStyle, context.globalAlpha] = [colour, 1];
    context.fillRect(left(column), AXIS_HEIGHT + BARS_HEIGHT - height, width, height);
  }
  context.fillStyle = theme.text;
  for (const gap of gaps.filter(({ restarted }) => restarted))
    context.fillRect(Math.round(x(gap.end_us)), AXIS_HEIGHT, 1, size.height);
}
