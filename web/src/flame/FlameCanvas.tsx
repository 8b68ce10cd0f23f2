// Boxes on a canvas, for the pointer and the keyboard. Only the rows in view are ever painted.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { placeOf, prepare, useSize } from "../components/canvas";
import { Tooltip } from "../components/Tooltip";
import { matcher } from "../format";
import { frameColour } from "../palette";
import { useApp } from "../state/context";
import type { Range } from "../state/route";
import type { Label, Mark } from "../wire";
import { boxAt, neighbour, ROW, rowsOf, type Boxes } from "./boxes";
import { drawBoxes } from "./draw";

interface Props {
  name: string;
  boxes: Boxes;
  view: Range;
  /** Changes of view glide for as long as this stays the same. */
  subject: string;
  /** The box that fills the width. Those above it are only its context. */
  focus?: number;
  colour: (box: number) => string;
  mark?: (box: number) => Mark | null;
  describe: (box: number) => ComponentChildren;
  onZoom: (box: number) => void;
  onZoomOut: () => void;
  onInspect: (label: Label) => void;
  onSource: (label: Label) => void;
  onWheel?: (event: WheelEvent, anchor: number) => void;
  /** Shown under the canvas while no box is picked. */
  footer: ComponentChildren;
}

const GLIDE_MS = matchMedia("(prefers-reduced-motion: reduce)").matches ? 0 : 220;

/** The colour of each label: as the user chose, or by whether it matches the search. */
export function useLabelColours(labels: Label[], search: string): string[] {
  const { theme, settings } = useApp();
  return useMemo(() => {
    const matches = matcher(search);
    return labels.map((label) => {
      if (!search.trim()) return frameColour(label, settings.colouring, theme);
      return label.id !== 0 && matches(label.name) ? theme.match : theme.faded;
    });
  }, [labels, search, settings.colouring, theme]);
}

export function FlameCanvas(props: Props) {
  const { boxes, view, subject, focus, describe } = props;
  const { theme } = useApp();
  const scroller = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const size = useSize(scroller);
  const rows = useMemo(() => rowsOf(boxes), [boxes]);
  const [pointer, setPointer] = useState<{ x: number; y: number; event: MouseEvent } | null>(null);
  const [scrollTop, setScrollTop] = useState(0);
  // The keyboard's place is kept as a position, since boxes are renumbered by every answer.
  const [place, setPlace] = useState<{ depth: number; at: number } | null>(null);

  const pixel = (view.to - view.from) / size.width;
  const near = (depth: number, at: number, slack: number) =>
    boxAt(boxes, rows, depth, { from: at, to: at + pixel / 1000 }) ??
    boxAt(boxes, rows, depth, { from: at - slack, to: at + slack });
  const under = ({ x, y }: { x: number; y: number }) =>
    near(Math.floor((y + scrollTop) / ROW), view.from + x * pixel, pixel);
  const hovered = pointer ? under(pointer) : undefined;
  const picked = place ? near(place.depth, place.at, 0) : undefined;

  const glide = useRef({ subject, from: view, to: view, shown: view, began: 0 });
  useLayoutEffect(() => {
    const state = glide.current;
    if (state.subject !== subject) Object.assign(state, { subject, from: view, to: view });
    if (state.to.from !== view.from || state.to.to !== view.to) {
      Object.assign(state, { from: state.shown, to: view, began: performance.now() });
    }
    let frame = 0;
    const paint = () => {
      const left = GLIDE_MS && Math.max(1 - (performance.now() - state.began) / GLIDE_MS, 0) ** 3;
      const between = (edge: keyof Range) => view[edge] + (state.from[edge] - view[edge]) * left;
      state.shown = { from: between("from"), to: between("to") };
      const context = prepare(canvas.current, size);
      const marked = left ? [] : [hovered, picked];
      const scene = { ...size, boxes, rows, view: state.shown, scrollTop, marked, theme };
      if (context) drawBoxes(context, { ...scene, colour: props.colour, mark: props.mark });
      if (context && focus) {
        context.fillStyle = theme.veil;
        context.fillRect(0, 0, size.width, Math.max(boxes.depth[focus] * ROW - scrollTop, 0));
      }
      if (left) frame = requestAnimationFrame(paint);
    };
    paint();
    return () => cancelAnimationFrame(frame);
  });

  const focusDepth = focus === undefined ? 0 : boxes.depth[focus];
  useLayoutEffect(() => {
    if (!scroller.current) return;
    const offset = focusDepth * ROW - scroller.current.scrollTop;
    if (offset < 0 || offset > scroller.current.clientHeight * 0.6) {
      scroller.current.scrollTop = (focusDepth - 3) * ROW;
    }
  }, [focusDepth]);

  const pick = (box: number | undefined) => {
    if (box === undefined || !scroller.current) return;
    const from = Math.max(boxes.start[box], view.from);
    const to = Math.min(boxes.start[box] + boxes.total[box], view.to);
    const top = boxes.depth[box] * ROW;
    setPlace({ depth: boxes.depth[box], at: (from + to) / 2 });
    scroller.current.scrollTop = Math.max(Math.min(scrollTop, top), top + ROW - size.height);
  };

  const onKeyDown = (event: KeyboardEvent) => {
    const box = picked ?? hovered;
    const label = box === undefined ? undefined : boxes.labels[boxes.label[box]];
    if (event.altKey) return;
    if (event.ctrlKey || event.metaKey) {
      if (event.key === "c" && label) void navigator.clipboard.writeText(label.name);
      return;
    }
    if (event.key.startsWith("Arrow")) {
      const start = picked ?? focus;
      if (start === undefined) pick(boxAt(boxes, rows, 0, view));
      else pick(neighbour(boxes, rows, view, start, event.key) ?? start);
    } else if (event.key === "Enter" && box !== undefined) props.onZoom(box);
    else if (event.key === "Escape") props.onZoomOut();
    else if (event.key === "m" && label) props.onInspect(label);
    else if (event.key === "s" && label) props.onSource(label);
    else return;
    event.preventDefault();
  };

  return (
    <div class="flame-box">
      <div
        class="flame-scroller"
        ref={scroller}
        role="application"
        aria-label={`${props.name}: the arrows move, Enter zooms in and Escape zooms out`}
        tabIndex={0}
        onScroll={(event) => setScrollTop(event.currentTarget.scrollTop)}
        onKeyDown={onKeyDown}
        onBlur={() => setPlace(null)}
      >
        <div style={{ height: Math.max(rows.length * ROW, size.height) }}>
          <canvas
            ref={canvas}
            style={{ ...size, cursor: hovered === undefined ? "default" : "pointer" }}
            onPointerMove={(event) => setPointer({ ...placeOf(event), event })}
            onPointerLeave={() => setPointer(null)}
            onWheel={(event) => props.onWheel?.(event, placeOf(event).x / size.width)}
            onClick={(event) => {
              const box = under(placeOf(event));
              setPointer(null);
              setPlace(null);
              if (box === undefined) return;
              if (event.shiftKey) props.onInspect(boxes.labels[boxes.label[box]]);
              else if (event.ctrlKey || event.metaKey)
                props.onSource(boxes.labels[boxes.label[box]]);
              else props.onZoom(box);
            }}
          />
        </div>
      </div>
      <footer aria-live="polite">{picked === undefined ? props.footer : describe(picked)}</footer>
      {pointer && hovered !== undefined && (
        <Tooltip x={pointer.event.clientX} y={pointer.event.clientY}>
          {describe(hovered)}
        </Tooltip>
      )}
    </div>
  );
}
