// The pieces that tabs are laid out from.
import type { ComponentChildren } from "preact";
import { percent, splitCore, splitName } from "../format";
import { MARKS } from "../marks";
import { CATEGORIES, categoryColour } from "../palette";
import { SourceIcon } from "../source/link";
import { useApp } from "../state/context";
import type { Label, Mark } from "../wire";

interface PanelProps {
  title: ComponentChildren;
  /** Controls, at the right of the title. */
  tools?: ComponentChildren;
  /** Names the panel for layout and for assistive software. */
  name: string;
  children: ComponentChildren;
}

export function Panel({ title, tools, name, children }: PanelProps) {
  return (
    <section class="panel" aria-label={name}>
      <header>
        <h2>{title}</h2>
        {tools}
      </header>
      {children}
    </section>
  );
}

export function Card({ title, value, note }: { title: string; value: string; note?: string }) {
  return (
    <div class="card" role="group" aria-label={title}>
      <span>{title}</span>
      <strong>{value}</strong>
      <small title={note}>{note}</small>
    </div>
  );
}

export function Swatch({ colour }: { colour: string }) {
  return <i class="swatch" style={{ background: colour }} />;
}

export function Legend({
  items,
  marks = [],
}: {
  items: [title: string, colour: string][];
  marks?: Mark[];
}) {
  return (
    <div class="legend">
      {items.map(([title, colour]) => (
        <span key={title}>
          <Swatch colour={colour} />
          {title}
        </span>
      ))}
      {marks.map((mark) => (
        <span key={mark} title={MARKS[mark].hint}>
          <i class={`swatch ${mark}`} />
          {MARKS[mark].title}
        </span>
      ))}
    </div>
  );
}

interface NameProps {
  label: Label;
  mark?: Mark | null;
  /** The method whose source it offers, if that is not the label's own id; null for none. */
  method?: number | null;
  /** Without the icon that leads there. */
  plain?: boolean;
}

/** A frame's name. Where room is short, its parameters give way, then its scope, then its type. */
export function Name({ label, mark, method = label.id, plain }: NameProps) {
  const { theme } = useApp();
  const [scope, core, parameters] = splitName(label.name);
  const [type, member] = splitCore(core);
  return (
    <span
      class="name"
      title={`${label.name}\n${label.module || CATEGORIES[label.category].title}`}
      data-method={label.category === "type" ? undefined : (method ?? 0)}
    >
      <Swatch colour={categoryColour(label.category, theme)} />
      {scope && <span class="scope">{scope}</span>}
      {type && <span class="type">{type}</span>}
      <span class="core">{member}</span>
      <span class="parameters">{parameters}</span>
      {mark && (
        <i class={`mark ${mark}`} title={MARKS[mark].hint}>
          {mark}
        </i>
      )}
      {method !== null && !plain && <SourceIcon method={method} />}
    </span>
  );
}

/** A figure with its share of a whole, as a number and a bar. */
export function Share({ text, part, whole }: { text: string; part: number; whole: number }) {
  return (
    <span class="share">
      <span>{text}</span>
      <small style={{ "--share": `${whole > 0 ? (100 * part) / whole : 0}%` }}>
        {percent(part, whole)}
      </small>
    </span>
  );
}

/** A duration, which stands out from the threshold that the user set. */
export function Duration({ us, longMs }: { us: number; longMs: number }) {
  const { format } = useApp();
  const long = us >= longMs * 1000;
  return (
    <span class={long ? "long" : ""} title={long ? `At or over the threshold of ${longMs} ms` : ""}>
      {format.time(us)}
    </span>
  );
}
