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

export function StartPage() {
  const [status, setStatus] = useState<Status | null>(null);
  const [error, setError] = useState("");
  // A recording that ended before the page opened has been seen, or is among the files.
  const [watching, setWatching] = useState(false);

  const refresh = useCallback(async () => {
    try {
      const next = await startPage.status();
      setStatus(next);
      setError("");
      if (next && next.phase !== "ended") setWatching(true);
    } catch (cause) {
      setError(messageOf(cause));
    }
  }, []);
  useEffect(() => {
    document.title = "Flarewalk";
    void refresh();
  }, [refresh]);
  useEffect(() => {
    if (!status || status.phase === "ended") return;
    const timer = setTimeout(() => void refresh(), POLL_MS);
    return () => clearTimeout(timer);
  }, [status, refresh]);

  const explore = (file: string) => go(toTab("", { ...UNFILTERED, file, metric: null }));
  const shown = watching && status;
  return (
    <>
      <header class="top">
        <Brand />
        <span class="hint">See where a .NET or native program spends its time and memory</span>
      </header>
      <main class="start">
        <Problem text={error} />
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
