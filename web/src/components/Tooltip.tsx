import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

const GAP = 14;

/** Floats beside a point of the window, on whichever side has room. */
export function Tooltip({ x, y, children }: { x: number; y: number; children: ComponentChildren }) {
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (!box.current) return;
    const { offsetWidth: width, offsetHeight: height, style } = box.current;
    const left = Math.max(Math.min(x + GAP, innerWidth - width - 8), 8);
    const top = y + GAP + height < innerHeight ? y + GAP : Math.max(y - GAP - height, 0);
    style.transform = `translate(${left}px, ${top}px)`;
  });
  return (
    <div class="tooltip" role="tooltip" ref={box}>
      {children}
    </div>
  );
}

export function Facts({ facts }: { facts: [term: string, value: ComponentChildren][] }) {
  return (
    <dl class="facts">{facts.flatMap(([term, value]) => [<dt>{term}</dt>, <dd>{value}</dd>])}</dl>
  );
}
