import { useEffect, useState } from "preact/hooks";
import { Dialog } from "./Dialog";
import { Facts } from "./Tooltip";

const GROUPS: Record<string, Record<string, string>> = {
  Anywhere: {
    "1 … 9 0": "Open a tab",
    "s r m h": "Open Source, Requests, Memory or Heap",
    "/": "Search",
    "Alt+←": "Undo the last step",
  },
  "Overview strip and charts": {
    "+ -": "Zoom the time range, as does Ctrl and the wheel",
    "← →": "Move it, as does Shift and the wheel",
    "Shift+← Shift+→": "Move its end",
    Esc: "Clear it",
  },
  "Flame graph": {
    "← ↑ ↓ →": "Move between frames",
    Enter: "Zoom to the frame",
    Esc: "Zoom out",
    m: "Show the frame in Methods",
    s: "Show its source",
    "Ctrl+C": "Copy its name",
  },
  "Tables and lanes": {
    "↑ ↓": "Select a row",
    "← →": "Close or open a branch",
    Enter: "Open the row",
    s: "Show its method's source",
  },
};

/** Whether a key is meant for the page as a whole. */
export function isShortcut(event: KeyboardEvent): boolean {
  const typing = (event.target as Element).matches("input:not([type=checkbox]), select");
  const taken = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey;
  return !typing && !taken && !document.querySelector("dialog[open]");
}

export function Shortcuts() {
  const [open, setOpen] = useState(false);
  useEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      if (event.key === "?" && isShortcut(event)) setOpen(true);
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  return (
    <>
      <button
        aria-label="Keyboard shortcuts"
        title="Keyboard shortcuts"
        onClick={() => setOpen(true)}
      >
        ?
      </button>
      {open && (
        <Dialog label="Keyboard shortcuts" onClose={() => setOpen(false)}>
          {Object.entries(GROUPS).map(([title, keys]) => (
            <section class="keys" key={title}>
              <h2>{title}</h2>
              <Facts facts={Object.entries(keys)} />
            </section>
          ))}
        </Dialog>
      )}
    </>
  );
}
