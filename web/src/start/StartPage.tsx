// The page of `flarewalk view` with no file: open a recording, or make one.
import { useCallback, useEffect, useState } from "preact/hooks";
import { messageOf } from "../backend/backend";
import { startPage } from "../backend/server";
import { Brand } from "../components/Brand";
import { go, toTab, UNFILTERED } from "../state/route";
import type { Status } from "../wire";
import { FileBrowser } from "./FileBrowser";
import { Problem } from "./Problem";
import { Progress } from "./Progress";
import { RecordForm } from "./RecordForm";

const POLL_MS = 400;
/** Another tab may start a recording at any time. */
const IDLE_POLL_MS = 1500;
/** Fewer failures in a row than this are no news. */
const PATIENCE = 3;

export function StartPage() {
  const [status, setStatus] = useState<Status | null>(null);
  const [failures, setFailures] = useState<string[]>([]);
  // A recording that ended before the page opened has been seen, or is among the files.
  const [watching, setWatching] = useState(false);

  const refresh = useCallback(async () => {
    try {
      const next = await startPage.status();
      setStatus(next);
      setFailures([]);
      if (next && next.phase !== "ended") setWatching(true);
    } catch (cause) {
      setFailures((earlier) => [messageOf(cause), ...earlier].slice(0, PATIENCE));
    }
  }, []);
  useEffect(() => {
    document.title = "Flarewalk";
    void refresh();
  }, [refresh]);
  useEffect(() => {
    const isBusy = status !== null && status.phase !== "ended";
    const timer = setTimeout(() => void refresh(), isBusy ? POLL_MS : IDLE_POLL_MS);
    return () => clearTimeout(timer);
  }, [status, failures, refresh]);

  const explore = (file: string) => go(toTab("", { ...UNFILTERED, file, metric: null }));
  const shown = watching && status;
  return (
    <>
      <header class="top">
        <Brand />
        <span class="hint">See where a .NET or native program spends its time and memory</span>
      </header>
      <main class="start">
        <Problem text={failures.length === PATIENCE ? failures[0] : ""} />
        {shown && (
          <Progress status={shown} onExplore={explore} onClose={() => setWatching(false)} />
        )}
        <div class="split" hidden={Boolean(shown)} style={{ "--side": "44%" }}>
          <RecordForm onStarted={() => refresh().then(() => setWatching(true))} />
          {!shown && <FileBrowser onOpen={explore} />}
        </div>
      </main>
    </>
  );
}
