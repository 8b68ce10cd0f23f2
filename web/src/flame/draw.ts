// Paints the boxes in view, at most one to a pixel.
import type { Size } from "../components/canvas";
import { splitCore, splitName } from "../format";
import { FONT, type Theme } from "../palette";
import type { Range } from "../state/route";
import type { Label, Mark } from "../wire";
import { firstAfter, ROW, type Boxes, type Rows } from "./boxes";

export interface Scene extends Size {
  boxes: Boxes;
  rows: Rows;
  view: Range;
  scrollTop: number;
  colour: (box: number) => string;
  mark?: (box: number) => Mark | null;
  /** The boxes to outline. */
  marked: (number | undefined)[];
  theme: Theme;
}

const PADDING = 4;
const MIN_TEXT_WIDTH = 28;
const MIN_MARK_WIDTH = 5;

export function drawBoxes(context: CanvasRenderingContext2D, scene: Scene): void {
  const { boxes, rows, view, width, height, scrollTop, theme } = scene;
  const scale = width / (view.to - view.from);
  const left = (box: number) => Math.max(Math.round((boxes.start[box] - view.from) * scale), 0);
  const right = (box: number) =>
    Math.min(Math.round((boxes.start[box] + boxes.total[box] - view.from) * scale), width);
  const top = (box: number) => boxes.depth[box] * ROW - Math.round(scrollTop);

  // Changing the fill costs more than filling, so boxes are gathered by colour.
  const batches = new Map<string, number[]>();
  const titled: number[] = [];
  const outlines: Record<Mark, Path2D> = { inlined: new Path2D(), awaiting: new Path2D() };
  for (const row of rows.slice(
    Math.floor(scrollTop / ROW),
    Math.ceil((scrollTop + height) / ROW),
  )) {
    let free = 0;
    for (let place = firstAfter(boxes, row, view.from); place < row.length; place++) {
      const box = row[place];
      if (boxes.start[box] >= view.to) break;
      const x = left(box);
      const span = right(box) - x;
      if (span === 0 && x < free) continue;
      free = x + Math.max(span, 1);
      const colour = scene.colour(box);
      const batch = batches.get(colour) ?? [];
      if (batch.length === 0) batches.set(colour, batch);
      batch.push(x, top(box), span > 2 ? span - 1 : Math.max(span, 1));
      const mark = span >= MIN_MARK_WIDTH && scene.mark?.(box);
      if (mark) outlines[mark].rect(x + 0.5, top(box) + 0.5, span - 2, ROW - 2);
      if (span >= MIN_TEXT_WIDTH) titled.push(box);
    }
  }
  for (const [colour, batch] of batches) {
    context.fillStyle = colour;
    for (let at = 0; at < batch.length; at += 3) {
      context.fillRect(batch[at], batch[at + 1], batch[at + 2], ROW - 1);
    }
  }

  drawMarks(context, outlines, theme);

  context.font = FONT;
  context.textBaseline = "middle";
  for (const box of titled) {
    const text = title(
      context,
      boxes.labels[boxes.label[box]],
      right(box) - left(box) - 2 * PADDING,
    );
    context.fillStyle = scene.colour(box) === theme.faded ? theme.muted : theme.text;
    context.fillText(text, left(box) + PADDING, top(box) + ROW / 2);
  }
  context.strokeStyle = theme.text;
  context.lineWidth = 1.5;
  for (const box of scene.marked) {
    if (box === undefined || right(box) < left(box)) continue;
    context.strokeRect(
      left(box) + 0.75,
      top(box) + 0.75,
      Math.max(right(box) - left(box) - 2.5, 1),
      ROW - 2.5,
    );
  }
}

/** Inlined frames are hatched. Awaiting ones are pale and dashed, since they were not running. */
function drawMarks(context: CanvasRenderingContext2D, boxes: Record<Mark, Path2D>, theme: Theme) {
  context.save();
  context.fillStyle = context.createPattern(hatch(theme), "repeat") ?? theme.veil;
  context.fill(boxes.inlined);
  context.fillStyle = theme.veil;
  context.fill(boxes.awaiting);
  context.strokeStyle = theme.muted;
  context.lineWidth = 1;
  context.globalAlpha = 0.55;
  context.setLineDash([3, 3]);
  context.stroke(boxes.awaiting);
  context.restore();
}

function hatch(theme: Theme): OffscreenCanvas {
  const tile = new OffscreenCanvas(8, 8);
  const context = tile.getContext("2d");
  if (context) {
    context.strokeStyle = theme.dark ? "rgba(0, 0, 0, 0.3)" : "rgba(255, 255, 255, 0.55)";
    context.lineWidth = 2;
    context.stroke(new Path2D("M-2 2l4-4M0 8l8-8M6 10l4-4"));
  }
  return tile;
}

const titles = new WeakMap<Label, { text: string; width: number }[]>();

/** The longest form of a name that fits: the method's own name is the last part to go. */
function title(context: CanvasRenderingContext2D, label: Label, room: number): string {
  let forms = titles.get(label);
  if (!forms) {
    const [scope, core, parameters] = splitName(label.name);
    const texts = label.name.startsWith("[")
      ? [label.name]
      : label.category === "type"
        ? [label.name, label.name.replace(/\b(\w+\.)+/g, "")]
        : [label.name, scope + core, core + parameters, core, splitCore(core)[1]];
    forms = texts.map((text) => ({ text, width: context.measureText(text).width }));
    titles.set(label, forms);
  }
  const fitting = forms.find((form) => form.width <= room);
  if (fitting) return fitting.text;
  const { text, width } = forms[forms.length - 1];
  let length = Math.floor((text.length * room) / width);
  while (length > 1 && context.measureText(`${text.slice(0, length)}…`).width > room) {
    length -= Math.ceil(length / 16);
  }
  return length > 1 ? `${text.slice(0, length)}…` : "";
}
